/* What Warren asks of OpenSSL. A context is made on the caller's thread, and then serves any. */
#include "transport/tls.h"

#include "core/error.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

static const char *reason_of(unsigned long code) {
    const char *reason = ERR_reason_error_string(code);
    return reason ? reason : "OpenSSL gives no reason";
}

static bool refuse_file(const char *key, const char *path, warren_error *error) {
    const unsigned long code = ERR_peek_error();
    if (ERR_GET_LIB(code) == ERR_LIB_SYS)
        error_from_errno(error, WARREN_INVALID, ERR_GET_REASON(code));
    else
        error_set(error, WARREN_INVALID, "%s (it must be PEM, and not encrypted)", reason_of(code));
    return error_prefix(error, "cannot use the %s %s", key, path);
}

static bool load_authorities(SSL_CTX *context, const char *path, warren_error *error) {
    if (!path)
        return SSL_CTX_set_default_verify_paths(context) || error_no_memory(error);
    return SSL_CTX_load_verify_locations(context, path, NULL) ||
           refuse_file("cacertfile", path, error);
}

static bool load_identity(SSL_CTX *context, const struct tls_files *files, warren_error *error) {
    if (!files->certificate)
        return true;
    /* With no passphrase at all, OpenSSL would ask for one on the terminal. */
    static char empty_passphrase[] = "";
    SSL_CTX_set_default_passwd_cb_userdata(context, empty_passphrase);
    if (!SSL_CTX_use_certificate_chain_file(context, files->certificate))
        return refuse_file("certfile", files->certificate, error);
    const char *key = files->key ? files->key : files->certificate;
    return (SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) &&
            SSL_CTX_check_private_key(context)) ||
           refuse_file("keyfile", key, error);
}

SSL_CTX *tls_context_new(const struct tls_files *files, warren_error *error) {
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    if (!context) {
        error_no_memory(error);
        return NULL;
    }
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION)
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    if (load_authorities(context, files->authorities, error) &&
        load_identity(context, files, error))
        return context;
    ERR_clear_error();
    SSL_CTX_free(context);
    return NULL;
}

void tls_context_free(SSL_CTX *context) {
    SSL_CTX_free(context);
}

SSL *tls_session_new(SSL_CTX *context, const char *name) {
    SSL *session = SSL_new(context);
    if (!session)
        return NULL;
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    /* SNI may not carry an IP address. */
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), name) ||
        (SSL_set1_host(session, name) && SSL_set_tlsext_host_name(session, name)))
        return session;
    SSL_free(session);
    return NULL;
}

unsigned long tls_parting_alert(SSL *session) {
    ERR_clear_error();
    SSL_peek(session, &(char){0}, 1);
    const unsigned long code = ERR_get_error();
    ERR_clear_error();
    return ERR_GET_REASON(code) >= SSL_AD_REASON_OFFSET ? code : 0;
}

bool tls_explain(const SSL *session, unsigned long code, warren_error *error) {
    const long verdict = SSL_get_verify_result(session);
    const int reason = ERR_GET_REASON(code);
    if (verdict != X509_V_OK)
        error_set(error, WARREN_DENIED, "the broker's certificate is not trusted: %s",
                  X509_verify_cert_error_string(verdict));
    else if (ERR_GET_LIB(code) != ERR_LIB_SSL)
        return false;
    else if (reason == SSL_R_WRONG_VERSION_NUMBER)
        error_set(error, WARREN_UNREACHABLE, "that port does not speak TLS; try amqp://");
    else if (reason >= SSL_AD_REASON_OFFSET)
        error_set(error, WARREN_DENIED, "the broker refused TLS or the client's certificate: %s",
                  reason_of(code));
    else
        error_set(error, WARREN_UNREACHABLE, "TLS failed: %s", reason_of(code));
    return true;
}
