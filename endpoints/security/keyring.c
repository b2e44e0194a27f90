/*
 * A set of HMAC-SHA256 keys. OpenSSL holds the only copy of each secret, and wipes it when the key
 * is freed. Only one thread at a time may use a keyring.
 */
#include "endpoints/security/keyring.h"

#include "core/error.h"
#include "core/text.h"

#include <openssl/err.h>
#include <string.h>

/* HMAC hashes a long secret down to 32 bytes, so a secret over this size must be a mistake. */
enum { SECRET_MAX = 1024 };

size_t key_id_span(const char *text) {
    return strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-");
}

const struct key *keyring_find(const struct keyring *keyring, const char *id) {
    for (size_t i = 0; i < keyring->count; i++)
        if (strcmp(keyring->keys[i].id, id) == 0)
            return &keyring->keys[i];
    return NULL;
}

static bool check_id(const struct keyring *keyring, const char *id, warren_error *error) {
    const size_t length = id ? key_id_span(id) : 0;
    if (!length || length > WARREN_KEY_ID_MAX || id[length])
        return error_set(error, WARREN_INVALID,
                         "the id is not 1 to %d letters, digits, dots, underscores and dashes",
                         WARREN_KEY_ID_MAX);
    return !keyring_find(keyring, id) ||
           error_set(error, WARREN_INVALID, "an earlier key has the same id");
}

static EVP_MD_CTX *new_mac(const void *secret, size_t size, warren_error *error) {
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL); /* See tls_context_new. */
    EVP_PKEY *key = EVP_PKEY_new_raw_private_key(EVP_PKEY_HMAC, NULL, secret, size);
    EVP_MD_CTX *mac = EVP_MD_CTX_new();
    const bool is_ready = key && mac && EVP_DigestSignInit(mac, NULL, EVP_sha256(), NULL, key) == 1;
    EVP_PKEY_free(key);
    if (is_ready)
        return mac;
    EVP_MD_CTX_free(mac);
    ERR_clear_error();
    error_set(error, WARREN_NO_RESOURCE, "OpenSSL cannot set up HMAC-SHA256");
    return NULL;
}

bool keyring_add(struct keyring *keyring, const warren_signing_key *key, warren_error *error) {
    if (!options_known(key, error) || !check_id(keyring, key->id, error))
        return false;
    if (!key->secret)
        return error_set(error, WARREN_INVALID, "the secret is NULL");
    const size_t size = key->size ? key->size : strlen(key->secret);
    if (size < WARREN_SECRET_MIN || size > SECRET_MAX)
        return error_set(error, WARREN_INVALID,
                         "the secret has %zu bytes and needs %d to %d; `openssl rand -hex 32` "
                         "makes one",
                         size, WARREN_SECRET_MIN, SECRET_MAX);
    if (keyring->count == WARREN_KEYS_MAX)
        return error_set(error, WARREN_TOO_LARGE, "a process holds at most %d keys",
                         WARREN_KEYS_MAX);
    struct key *added = &keyring->keys[keyring->count];
    if (!(added->mac = new_mac(key->secret, size, error)))
        return false;
    text_format(added->id, sizeof added->id, "%s", key->id);
    keyring->count++;
    return true;
}

void keyring_clear(struct keyring *keyring) {
    while (keyring->count)
        EVP_MD_CTX_free(keyring->keys[--keyring->count].mac);
}

EVP_MD_CTX *key_start_mac(const struct key *key) {
    EVP_MD_CTX *mac = EVP_MD_CTX_new();
    if (!mac || EVP_MD_CTX_copy_ex(mac, key->mac) != 1) {
        EVP_MD_CTX_free(mac);
        return NULL;
    }
    /* The context is finalised only once, so OpenSSL need not copy it to do that. */
    EVP_MD_CTX_set_flags(mac, EVP_MD_CTX_FLAG_FINALISE);
    return mac;
}
