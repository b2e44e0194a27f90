/* Signs JSON Web Tokens with RS256. */
#include "support/token_issuer.h"

#include "support/harness.h"

#include <inttypes.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>
#include <string.h>

enum { KEY_BITS = 2048, PADDING_SIZE = 5600, TOKEN_SIZE = 16 << 10 };

static EVP_PKEY *key;

void issuer_open(const char *path) {
    /* A token callback that a close has left running may still be signing at exit. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_id(EVP_PKEY_RSA, NULL);
    ck_assert(EVP_PKEY_keygen_init(context) > 0 &&
              EVP_PKEY_CTX_set_rsa_keygen_bits(context, KEY_BITS) > 0 &&
              EVP_PKEY_keygen(context, &key) > 0);
    EVP_PKEY_CTX_free(context);
    FILE *file = fopen(path, "we");
    ck_assert(file && PEM_write_PUBKEY(file, key) && fclose(file) == 0);
}

void issuer_close(void) {
    EVP_PKEY_free(key);
}

/* Appends `data` in base64url, after a dot unless it is the first part. */
static void append_part(char *token, const void *data, size_t size) {
    char *part = *token ? stpcpy(token + strlen(token), ".") : token;
    EVP_EncodeBlock((unsigned char *)part, data, (int)size);
    part[strcspn(part, "=")] = '\0';
    for (char *digit = part; (digit = strpbrk(digit, "+/"));)
        *digit = *digit == '+' ? '-' : '_';
}

char *issuer_token(int64_t expiry) {
    static const char header[] = "{\"alg\":\"RS256\",\"typ\":\"JWT\",\"kid\":\"test\"}";
    char claims[TOKEN_SIZE];
    const int size =
        snprintf(claims, sizeof claims,
                 "{\"sub\":\"shop\",\"aud\":[\"" ISSUER_AUDIENCE "\"],\"groups\":\"%0*d\","
                 "\"scope\":[\"" ISSUER_AUDIENCE ".configure:*/*/*\",\"" ISSUER_AUDIENCE
                 ".read:*/*/*\",\"" ISSUER_AUDIENCE ".write:*/*/*\"],\"exp\":%" PRId64 "}",
                 PADDING_SIZE, 0, expiry);
    char *token = calloc(1, TOKEN_SIZE);
    ck_assert_ptr_nonnull(token);
    append_part(token, header, strlen(header));
    append_part(token, claims, (size_t)size);
    unsigned char signature[KEY_BITS / 8];
    size_t signature_size = sizeof signature;
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    ck_assert(EVP_DigestSignInit(context, NULL, EVP_sha256(), NULL, key) > 0 &&
              EVP_DigestSign(context, signature, &signature_size, (unsigned char *)token,
                             strlen(token)) > 0);
    EVP_MD_CTX_free(context);
    append_part(token, signature, signature_size);
    return token;
}
