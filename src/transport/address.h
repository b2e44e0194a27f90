/* A parsed broker URL. It does not change after parsing, so any thread may read it. */
#ifndef TRANSPORT_ADDRESS_H
#define TRANSPORT_ADDRESS_H

#include "core/text.h"

enum scheme { SCHEME_AMQP, SCHEME_AMQPS, SCHEME_MEMORY };

enum mechanism { MECHANISM_PLAIN, MECHANISM_AMQPLAIN, MECHANISM_EXTERNAL, MECHANISM_COUNT };

/* Returns its name in SASL, such as "PLAIN". */
const char *mechanism_name(enum mechanism mechanism);

enum { ADDRESS_LABEL_SIZE = 320 };

struct address {
    enum scheme scheme;
    char host[NAME_SIZE]; /* For mem://, the broker's name. */
    uint16_t port;
    char vhost[NAME_SIZE];
    struct credential_source *credentials;
    enum mechanism mechanisms[MECHANISM_COUNT]; /* In order of preference. */
    size_t mechanism_count;
    uint16_t heartbeat_seconds;
    /* These three are 0 if the URL does not set them. */
    unsigned connect_timeout_ms;
    uint16_t channel_max;
    uint32_t frame_max;
    char tls_name[NAME_SIZE]; /* The name that the broker's certificate must match. */
    bool omits_sni;
    bool skips_verification;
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
