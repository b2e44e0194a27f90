/* Tells a copy of a message from a forgery of it, before either is verified. No state. */
#include "endpoints/security/same_message.h"

#include "core/headers.h"
#include "endpoints/security/canonical.h"

#include <openssl/sha.h>
#include <string.h>

/* A broker that stamps messages gives each copy other timestamps, so there the saved ones count. */
static bool digest_of(const warren_envelope *envelope, unsigned char digest[SHA256_DIGEST_LENGTH]) {
    const warren_message *message = envelope->message;
    const struct timestamps timestamps =
        timestamps_may_be_brokers(message) ? timestamps_saved(message) : timestamps_of(message);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    const bool is_made = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL) &&
                         canonical_write(context, "", "", envelope, timestamps, NULL) &&
                         EVP_DigestFinal_ex(context, digest, NULL);
    EVP_MD_CTX_free(context);
    return is_made;
}

/* Returns NULL for a message that is refused whatever its signature says. */
static const char *usable_signature(const warren_message *message) {
    const struct field *header = field_find(message->headers, HEADER_SIGNATURE);
    return header && !field_find(header->next, HEADER_SIGNATURE) &&
                   message_check(message, SIZE_MAX, NULL)
               ? field_text(header)
               : NULL;
}

static bool is_signed_alike(const warren_envelope *a, const warren_envelope *b) {
    const char *signature_a = usable_signature(a->message);
    const char *signature_b = usable_signature(b->message);
    unsigned char digest_a[SHA256_DIGEST_LENGTH];
    unsigned char digest_b[SHA256_DIGEST_LENGTH];
    return signature_a && signature_b && strcmp(signature_a, signature_b) == 0 &&
           timestamps_may_be_brokers(a->message) == timestamps_may_be_brokers(b->message) &&
           digest_of(a, digest_a) && digest_of(b, digest_b) &&
           memcmp(digest_a, digest_b, sizeof digest_a) == 0;
}

bool same_message(const warren_envelope *a, const warren_envelope *b) {
    const bool has_signature = field_find(a->message->headers, HEADER_SIGNATURE) ||
                               field_find(b->message->headers, HEADER_SIGNATURE);
    return message_same_body(a->message, b->message) && (!has_signature || is_signed_alike(a, b));
}
