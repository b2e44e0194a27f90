/* What tells dead letters apart. Safe on any thread. */
#include "endpoints/receive/dead_letter_id.h"

#include "core/container.h"
#include "core/headers.h"

#include <endian.h>
#include <inttypes.h>
#include <openssl/evp.h>

int64_t dead_letter_next_serial(void) {
    static _Atomic int64_t latest;
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    const int64_t now = (int64_t)time.tv_sec * NS_PER_SECOND + time.tv_nsec;
    int64_t last = atomic_load(&latest);
    int64_t next = 0;
    do
        next = now > last ? now : last + 1;
    while (!atomic_compare_exchange_weak(&latest, &last, next));
    return next;
}

static bool add_number(EVP_MD_CTX *context, uint64_t number) {
    const uint64_t bytes = htobe64(number);
    return EVP_DigestUpdate(context, &bytes, sizeof bytes);
}

static bool add_bytes(EVP_MD_CTX *context, const char *data, size_t size) {
    return add_number(context, size) && (!size || EVP_DigestUpdate(context, data, size));
}

static bool add_text(EVP_MD_CTX *context, const char *text) {
    return add_bytes(context, text, text ? strlen(text) : 0);
}

static bool add_field(EVP_MD_CTX *context, const struct field *field) {
    uint64_t number = 0;
    bool is_added = add_text(context, field->name);
    switch (field->kind) {
    case FIELD_TEXT:
    case FIELD_BYTES:
        return is_added && add_bytes(context, field->text, field->size);
    case FIELD_LIST:
    case FIELD_TABLE:
        for (const struct field *item = field->items; item && is_added; item = item->next, number++)
            is_added = add_field(context, item);
        break;
    case FIELD_INTEGER:
    case FIELD_TIMESTAMP:
        number = (uint64_t)field->integer;
        break;
    case FIELD_REAL:
        memcpy(&number, &field->real, sizeof number);
        break;
    case FIELD_DECIMAL:
        number = field->decimal.value;
        break;
    case FIELD_BOOLEAN:
        number = field->boolean;
        break;
    case FIELD_NULL:
        break;
    }
    return is_added && add_number(context, number);
}

static bool is_stable(const char *name) {
    static const char *const changing[] = {
        HEADER_ORIGINAL_EXCHANGE, HEADER_ORIGINAL_KEY, HEADER_CC, HEADER_BCC,
        HEADER_MILLISECONDS, /* The broker's timestamp interceptor may set it at each publish. */
    };
    for (size_t i = 0; i < LENGTH_OF(changing); i++)
        if (strcmp(name, changing[i]) == 0)
            return false;
    return !text_starts_with(name, "x-") || strcmp(name, HEADER_DEAD_SERIAL) == 0;
}

/* Adds the start of the digest to `sum`, and begins a new digest. */
static bool add_to_sum(EVP_MD_CTX *context, uint64_t *sum) {
    unsigned char digest[EVP_MAX_MD_SIZE];
    if (!EVP_DigestFinal_ex(context, digest, NULL))
        return false;
    uint64_t start = 0;
    memcpy(&start, digest, sizeof start);
    *sum += be64toh(start);
    return EVP_DigestInit_ex(context, NULL, NULL);
}

/* Each header has a digest of its own, because the broker may reorder them. */
bool dead_letter_id(char id[DEAD_LETTER_ID_SIZE], const warren_message *letter,
                    struct route route) {
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool is_made = context && EVP_DigestInit_ex(context, EVP_sha256(), NULL) &&
                   add_text(context, route.exchange) && add_text(context, route.key);
    for (enum property property = 0; property < PROPERTY_USER_ID && is_made; property++)
        is_made =
            add_bytes(context, letter->properties[property], letter->property_sizes[property]);
    uint64_t sum = 0;
    is_made =
        is_made && add_bytes(context, letter->body, letter->size) && add_to_sum(context, &sum);
    for (const struct field *header = letter->headers; header && is_made; header = header->next)
        is_made =
            !is_stable(header->name) || (add_field(context, header) && add_to_sum(context, &sum));
    EVP_MD_CTX_free(context);
    return is_made && text_format(id, DEAD_LETTER_ID_SIZE, "%016" PRIx64, sum);
}
