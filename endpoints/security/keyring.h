/*
 * A set of HMAC-SHA256 keys. OpenSSL holds the only copy of each secret, and wipes it when the key
 * is freed. Only one thread at a time may use a keyring.
 */
#ifndef ENDPOINTS_SECURITY_KEYRING_H
#define ENDPOINTS_SECURITY_KEYRING_H

#include <openssl/evp.h>
#include <warren/security.h>

enum { KEY_ID_SIZE = WARREN_KEY_ID_MAX + 1 };

struct key {
    char id[KEY_ID_SIZE];
    EVP_MD_CTX *mac; /* Has the key but no data yet. Each message gets a copy. */
};

/* Starts zeroed. The first key signs, and all of them verify. */
struct keyring {
    size_t count;
    struct key keys[WARREN_KEYS_MAX];
};

/*
 * Checks the key and adds it. An error does not even quote the id, in case the caller swapped the
 * id and the secret.
 */
bool keyring_add(struct keyring *keyring, const warren_signing_key *key, warren_error *error);

/* Adds the keys in a key file. */
bool keyring_read(struct keyring *keyring, const char *path, warren_error *error);

/* Returns a borrowed key, or NULL. */
const struct key *keyring_find(const struct keyring *keyring, const char *id);

void keyring_clear(struct keyring *keyring);

/* Returns the length of the prefix of `text` whose characters are allowed in a key id. */
size_t key_id_span(const char *text);

/* Returns a new MAC context for one message, or NULL if out of memory. It may outlive the key. */
EVP_MD_CTX *key_start_mac(const struct key *key);

#endif
