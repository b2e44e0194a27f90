/* A broker's URL, taken apart. Any thread may read one. */
#ifndef TRANSPORT_ADDRESS_H
#define TRANSPORT_ADDRESS_H

#include "core/text.h"

enum scheme { SCHEME_AMQP, SCHEME_AMQPS, SCHEME_MEMORY };

enum { ADDRESS_SECRET_SIZE = 4096, ADDRESS_LABEL_SIZE = 320 };

struct address {
    enum scheme scheme;
    char host[NAME_SIZE]; /* For mem://, the broker's name. */
    uint16_t port;
    char vhost[NAME_SIZE];
    char user[NAME_SIZE];
    char password[ADDRESS_SECRET_SIZE];
    uint16_t heartbeat_seconds;
    unsigned connect_timeout_ms;    /* 0 if the URL does not say. */
    bool external_login;            /* The client's certificate stands for user and password. */
    struct ssl_ctx_st *tls;         /* For amqps://, else NULL. */
    char tls_name[NAME_SIZE];       /* What the broker's certificate must be for. */
    char label[ADDRESS_LABEL_SIZE]; /* For errors and logs: it never holds the password. */
};

/* Reads the files that the URL names, so it is not for the I/O thread. The error names the part
 * that is wrong, and never quotes the password. After a failure there is nothing to free. */
bool address_parse(const char *url, struct address *address, warren_error *error);

/* Once for each address_parse, after its transports are gone. Harmless on a zeroed address. */
void address_free(struct address *address);

#endif
