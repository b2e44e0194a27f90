/* What one connection logs in with. A plain value, which one thread owns. */
#ifndef TRANSPORT_CREDENTIALS_H
#define TRANSPORT_CREDENTIALS_H

#include "core/text.h"
#include "transport/tls.h"

/* Room for a token that lists a few hundred groups or scopes. */
enum { SECRET_SIZE = 32 << 10 };

struct credentials {
    char user[NAME_SIZE];
    char password[SECRET_SIZE];
    struct ssl_ctx_st *tls; /* A reference, for amqps://. Else NULL. */
};

/* Zeroed credentials are allowed. */
static inline void credentials_clear(struct credentials *credentials) {
    tls_context_free(credentials->tls);
    credentials->tls = NULL;
    /* With LTO, GCC 12 takes one wipe of the whole struct for an overflow of `user`. */
    explicit_bzero(credentials->user, sizeof credentials->user);
    explicit_bzero(credentials->password, sizeof credentials->password);
}

/* `to` must be zeroed or hold other credentials. */
static inline void credentials_copy(struct credentials *to, const struct credentials *from) {
    tls_context_free(to->tls);
    *to = *from;
    tls_context_ref(to->tls);
}

#endif
