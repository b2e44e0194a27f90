/* A set of keys, ready for HMAC-SHA256. OpenSSL holds the only copy of each secret, and wipes it
 * when it is freed. One thread at a time. */
#ifndef ENDPOINTS_SECURITY_KEYRING_H
#define ENDPOINTS_SECURITY_KEYRING_H

#include <openssl/evp.h>
#include <warren/security.h>

enum { KEY_ID_SIZE = WARREN_KEY_ID_MAX + 1 };

struct key {
    char id[KEY_ID_SIZE];
    EVP_MD_CTX *mac; /* Keyed, and fed nothing: each message gets a copy. */
};

/* Starts as zeros. The first key signs. */
struct keyring {
    size_t count;
    struct key keys[WARREN_KEYS_MAX];
};

/* Checks the key and adds it. The error quotes none of it, as its fields may have been mixed up. */
bool keyring_add(struct keyring *keyring, const warren_signing_key *key, warren_error *error);

/* Adds the keys of a file. */
bool keyring_read(struct keyring *keyring, const char *path, warren_error *error);

/* Borrowed, or NULL. */
const struct key *keyring_find(const struct keyring *keyring, const char *id);

void keyring_clear(struct keyring *keyring);

/* How many bytes at the start of `text` a key id may hold. */
size_t key_id_span(const char *text);

/* New, for one message, or NULL without memory. It may outlast the key. */
EVP_MD_CTX *key_start_mac(const struct key *key);

#endif
