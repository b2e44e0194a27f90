/* A short name for a queue or for a message in it. No state. */
#include "endpoints/receive/digest.h"

#include "core/headers.h"
#include "core/text.h"

#include <endian.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <string.h>

static bool add_text(EVP_MD_CTX *context, const char *text) {
    return EVP_DigestUpdate(context, text, strlen(text) + 1);
}

/* A broker changes those that start with "x-" with each delivery. The other two are added by the
 * copy that replaces a message in a quorum queue, which must keep the message's count of deaths. */
static bool is_left_out(const char *name) {
    return text_starts_with(name, "x-") || strcmp(name, HEADER_ORIGINAL_EXCHANGE) == 0 ||
           strcmp(name, HEADER_ORIGINAL_KEY) == 0;
}

static bool add_headers(EVP_MD_CTX *context, const struct field *header) {
    bool is_added = true;
    for (; header && is_added; header = header->next) {
        int64_t integer = 0;
        const char *text = field_text(header);
        if (is_left_out(header->name) || (!text && !field_integer(header, &integer)))
            continue;
        const uint64_t bytes = htobe64((uint64_t)integer);
        is_added =
            add_text(context, header->name) &&
            (text ? add_text(context, text) : EVP_DigestUpdate(context, &bytes, sizeof bytes));
    }
    return is_added;
}

/* That copy also loses its user_id, and its cluster_id if an older release makes it. */
enum { COVERED_PROPERTIES = PROPERTY_USER_ID };
_Static_assert(COVERED_PROPERTIES + 2 == PROPERTY_COUNT, "those two are the last properties");

static bool add_delivery(EVP_MD_CTX *context, const struct delivery *delivery) {
    const warren_message *message = delivery->arrived;
    const uint16_t part = htobe16(delivery->receipt.part);
    bool is_added = add_text(context, delivery->route.exchange) &&
                    add_text(context, delivery->route.key) &&
                    EVP_DigestUpdate(context, &part, sizeof part) &&
                    EVP_DigestUpdate(context, message->property_sizes, COVERED_PROPERTIES);
    for (enum property property = 0; (int)property < COVERED_PROPERTIES && is_added; property++)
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
