/* What Warren asks of OpenSSL. A context is made on the caller's thread, and then serves any. */
#ifndef TRANSPORT_TLS_H
#define TRANSPORT_TLS_H

#include <warren/error.h>

struct ssl_ctx_st;
struct ssl_st;

/* Paths of PEM files. */
struct tls_files {
    const char *authorities; /* NULL for the system's. */
    const char *certificate; /* NULL for none. */
    const char *key;         /* NULL if it is in the certificate's file. */
};

struct ssl_ctx_st *tls_context_new(const struct tls_files *files, warren_error *error);
void tls_context_free(struct ssl_ctx_st *context);

/* New: accepts only a certificate for `name`, a host name or an IP address. NULL without memory. */
struct ssl_st *tls_session_new(struct ssl_ctx_st *context, const char *name);

/* Sends close_notify if the socket takes it. Not for a session that has failed. */
void tls_take_leave(struct ssl_st *session);

/* After a failed write: OpenSSL's code for the alert that the peer left unread, or 0. */
unsigned long tls_parting_alert(struct ssl_st *session);

/* Says why a session failed with OpenSSL's `code`. False if TLS was not the cause. */
bool tls_explain(const struct ssl_st *session, unsigned long code, warren_error *error);

#endif
