/* The bytes that a signature covers, as docs/security.md defines them. Any thread. */
#ifndef ENDPOINTS_SECURITY_CANONICAL_H
#define ENDPOINTS_SECURITY_CANONICAL_H

#include <openssl/evp.h>
#include <warren/interceptor.h>

/* Changes whenever the form does. */
#define SIGNATURE_VERSION "v1"

/* Feeds the message's canonical form to `mac`. A header that occurs twice is WARREN_INVALID. */
bool canonical_write(EVP_MD_CTX *mac, const char *key_id, const char *space,
                     const warren_envelope *envelope, warren_error *error);

#endif
