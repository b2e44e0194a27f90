/* A short name for a queue or for a message in it. No state. */
#include "endpoints/receive/digest.h"

#include "core/text.h"

#include <endian.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <string.h>

static bool add_text(EVP_MD_CTX *context, const char *text) {
    return EVP_DigestUpdate(context, text, strlen(text) + 1);
}

/* Those that start with "x-" are left out, since a broker changes them with each delivery. */
static bool add_headers(EVP_MD_CTX *context, const struct field *header) {
    bool is_added = true;
    for (; header && is_added; header = header->next) {
        int64_t integer = 0;
        const char *text = field_text(header);
        if (text_starts_with(header->name, "x-") || (!text && !field_integer(header, &integer)))
            continue;
        const uint64_t bytes = htobe64((uint64_t)integer);
        is_added =
            add_text(context, header->name) &&
            (text ? add_text(context, text) : EVP_DigestUpdate(context, &bytes, sizeof bytes));
    }
    return is_added;
}

static bool add_delivery(EVP_MD_CTX *context, const struct delivery *delivery) {
    const warren_message *message = delivery->arrived;
    const uint16_t part = htobe16(delivery->receipt.part);
    bool is_added = add_text(context, delivery->route.exchange) &&
                    add_text(context, delivery->route.key) &&
                    EVP_DigestUpdate(context, &part, sizeof part) &&
                    EVP_DigestUpdate(context, message->property_sizes, PROPERTY_COUNT);
    for (enum property property = 0; property < PROPERTY_COUNT && is_added; property++)
        is_added = !message->properties[property] ||
                   EVP_DigestUpdate(context, message->properties[property],
                                    message->property_sizes[property]);
    return is_added && add_headers(context, message->headers) &&
           EVP_DigestUpdate(context, message->body, message->size);
}

bool digest_text(char text[DIGEST_TEXT_SIZE], const char *queue, const struct delivery *delivery) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    const bool is_made =
        context && EVP_DigestInit_ex(context, EVP_sha256(), NULL) && add_text(context, queue) &&
        (!delivery || add_delivery(context, delivery)) && EVP_DigestFinal_ex(context, digest, NULL);
    EVP_MD_CTX_free(context);
    if (!is_made)
        return false;
    uint64_t start = 0;
    memcpy(&start, digest, sizeof start);
    return text_format(text, DIGEST_TEXT_SIZE, "%016" PRIx64, be64toh(start));
}
