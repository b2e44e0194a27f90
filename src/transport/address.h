/* A parsed broker URL. It does not change after parsing, so any thread may read it. */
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
    unsigned connect_timeout_ms;    /* 0 if the URL does not set it. */
    bool external_login;            /* Log in with the client certificate (SASL EXTERNAL). */
    struct ssl_ctx_st *tls;         /* For amqps://, else NULL. */
    char tls_name[NAME_SIZE];       /* The name that the broker's certificate must match. */
    char label[ADDRESS_LABEL_SIZE]; /* For errors and logs: it never holds the password. */
};

/*
 * Parses `url` and reads the files that it names. That can block, so do not call it on the I/O
 * thread. An error names the part that is wrong and never quotes the password. After a failure
 * there is nothing to free.
 */
bool address_parse(const char *url, struct address *address, warren_error *error);

/* Call it after the address's transports are destroyed. A zeroed address is allowed. */
void address_free(struct address *address);

#endif
