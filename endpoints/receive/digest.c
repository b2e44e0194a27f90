/* A short name for a queue or for a message in it. No state. */
#include "endpoints/receive/digest.h"

#include "core/text.h"

#include <endian.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <string.h>

/* Headers are left out, since a broker adds to them with each delivery. */
static bool add_message(EVP_MD_CTX *context, const warren_message *message) {
    bool is_added = EVP_DigestUpdate(context, message->property_sizes, PROPERTY_COUNT);
    for (enum property property = 0; property < PROPERTY_COUNT && is_added; property++)
        is_added = !message->properties[property] ||
                   EVP_DigestUpdate(context, message->properties[property],
                                    message->property_sizes[property]);
    return is_added && EVP_DigestUpdate(context, message->body, message->size);
}

bool digest_text(char text[DIGEST_TEXT_SIZE], const char *queue, const warren_message *message) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    const bool is_made = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL) &&
                         EVP_DigestUpdate(context, queue, strlen(queue) + 1) &&
                         (!message || add_message(context, message)) &&
                         EVP_DigestFinal_ex(context, digest, NULL);
    EVP_MD_CTX_free(context);
    if (!is_made)
        return false;
    uint64_t start = 0;
    memcpy(&start, digest, sizeof start);
    return text_format(text, DIGEST_TEXT_SIZE, "%016" PRIx64, be64toh(start));
}
