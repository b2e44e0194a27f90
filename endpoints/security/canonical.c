/*
 * Writes a message's canonical form: the bytes that a signature covers. Each value starts with a
 * tag and a 64-bit number, which is the value itself or else its length. So different messages
 * never have the same form. No state.
 */
#include "endpoints/security/canonical.h"

#include "channel/reply_address.h"
#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "core/message.h"
#include "core/text.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

enum tag {
    TAG_ABSENT = 'n',
    TAG_BOOLEAN = 'b',
    TAG_INTEGER = 'i',
    TAG_REAL = 'r',
    TAG_DECIMAL = 'd',
    TAG_TIME = 'c',
    TAG_STRING = 's',
    TAG_LIST = 'l',
    TAG_TABLE = 't',
};

enum { BUFFER_SIZE = 1024, DECIMAL_VALUE_BITS = 32 };

/* Buffers small writes, because a call into OpenSSL costs more than hashing a few bytes. */
struct writer {
    EVP_MD_CTX *mac;
    warren_error *error;
    bool has_failed;
    size_t used;
    unsigned char buffer[BUFFER_SIZE];
};

static void fail_no_memory(struct writer *writer) {
    writer->has_failed = true;
    error_no_memory(writer->error);
}

static void feed(struct writer *writer, const void *data, size_t size) {
    if (EVP_DigestSignUpdate(writer->mac, data, size) != 1)
        fail_no_memory(writer);
}

static void put_raw(struct writer *writer, const void *data, size_t size) {
    if (size > sizeof writer->buffer - writer->used) {
        feed(writer, writer->buffer, writer->used);
        feed(writer, data, size);
        writer->used = 0;
        return;
    }
    memcpy(writer->buffer + writer->used, data, size);
    writer->used += size;
}

static void put_head(struct writer *writer, enum tag tag, uint64_t number) {
    unsigned char head[1 + sizeof number] = {(unsigned char)tag};
    number = htobe64(number);
    memcpy(head + 1, &number, sizeof number);
    put_raw(writer, head, sizeof head);
}

static void put_bytes(struct writer *writer, const char *data, size_t size) {
    put_head(writer, data ? TAG_STRING : TAG_ABSENT, data ? size : 0);
    if (data)
        put_raw(writer, data, size);
}

static void put_text(struct writer *writer, const char *text) {
    put_bytes(writer, text, text ? strlen(text) : 0);
}

/* ---- Headers ---- */

typedef bool header_filter(const char *name);

/* A signature covers every header but those that Warren or the broker changes after signing. The
 * milliseconds are covered, but come with the timestamps and not from the message's headers. */
static bool is_covered_in_reply(const char *name) {
    static const char *const names[] = {
        HEADER_SIGNATURE,   HEADER_ORIGINAL_EXCHANGE, HEADER_ORIGINAL_KEY, HEADER_ATTEMPTS,
        HEADER_DEAD_REASON, HEADER_DEAD_QUEUE,        HEADER_DEAD_AT,      HEADER_CC,
        HEADER_BCC,         HEADER_MILLISECONDS,
    };
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        if (strcmp(name, names[i]) == 0)
            return false;
    return !text_starts_with(name, "x-");
}

/*
 * Only the parts of a streamed reply are numbered before signing. Other messages get their sequence
 * number and source afterwards, so those headers are left out.
 */
static bool is_covered(const char *name) {
    return strcmp(name, HEADER_SEQUENCE) != 0 && strcmp(name, HEADER_SOURCE) != 0 &&
           is_covered_in_reply(name);
}

static size_t count_of(const struct field *fields) {
    size_t count = 0;
    for (; fields; fields = fields->next)
        count++;
    return count;
}

static int compare_names(const void *first, const void *second) {
    return strcmp(((const struct field *)first)->name, ((const struct field *)second)->name);
}

static void put_value(struct writer *writer, const struct field *field);

/*
 * Sorts the fields by name, because brokers and clients may reorder a table. A duplicate name is an
 * error, because readers disagree on which value counts. `filter` and `extra` may be NULL.
 */
static void put_table(struct writer *writer, const struct field *fields, header_filter *filter,
                      const struct field *extra) {
    struct field *sorted = malloc((count_of(fields) + 1) * sizeof *sorted);
    if (!sorted) {
        fail_no_memory(writer);
        return;
    }
    size_t count = 0;
    for (; fields; fields = fields->next)
        if (!filter || filter(fields->name))
            sorted[count++] = *fields;
    if (extra)
        sorted[count++] = *extra;
    qsort(sorted, count, sizeof *sorted, compare_names);
    put_head(writer, TAG_TABLE, count);
    for (size_t i = 0; i < count && !writer->has_failed; i++) {
        if (i > 0 && compare_names(&sorted[i - 1], &sorted[i]) == 0) {
            writer->has_failed = true;
            error_set(writer->error, WARREN_INVALID, "the header \"%s\" occurs twice",
                      sorted[i].name);
        }
        put_text(writer, sorted[i].name);
        put_value(writer, &sorted[i]);
    }
    free(sorted);
}

static uint64_t bits_of(double real) {
    uint64_t bits = 0;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

static void put_value(struct writer *writer, const struct field *field) {
    switch (field->kind) {
    case FIELD_NULL:
        put_head(writer, TAG_ABSENT, 0);
        break;
    case FIELD_BOOLEAN:
        put_head(writer, TAG_BOOLEAN, field->boolean);
        break;
    case FIELD_INTEGER:
        put_head(writer, TAG_INTEGER, (uint64_t)field->integer);
        break;
    case FIELD_REAL:
        put_head(writer, TAG_REAL, bits_of(field->real));
        break;
    case FIELD_DECIMAL:
        put_head(writer, TAG_DECIMAL,
                 (uint64_t)field->decimal.places << DECIMAL_VALUE_BITS | field->decimal.value);
        break;
    case FIELD_TIMESTAMP:
        put_head(writer, TAG_TIME, (uint64_t)field->integer);
        break;
    case FIELD_TEXT:
    case FIELD_BYTES:
        put_bytes(writer, field->text, field->size);
        break;
    case FIELD_LIST:
        put_head(writer, TAG_LIST, count_of(field->items));
        for (const struct field *item = field->items; item; item = item->next)
            put_value(writer, item);
        break;
    case FIELD_TABLE:
        put_table(writer, field->items, NULL, NULL);
        break;
    }
}

/* ---- The whole message ---- */

static const char *name_of_kind(warren_message_kind kind) {
    switch (kind) {
    case WARREN_REQUEST:
        return "request";
    case WARREN_REPLY:
        return "reply";
    case WARREN_FAILURE_REPLY:
        return "failure";
    case WARREN_PUBLICATION:
        return "publication";
    case WARREN_EVENT:
        return "event";
    case WARREN_PACKET:
        return "packet";
    }
    return NULL;
}

static void put_property(struct writer *writer, const warren_message *message,
                         enum property property) {
    put_bytes(writer, message->properties[property], message->property_sizes[property]);
}

/* The broker adds a suffix to a direct reply-to address, so only the prefix can be signed. */
static void put_reply_to(struct writer *writer, const warren_message *message) {
    if (reply_address_is_direct(message_text(message, PROPERTY_REPLY_TO)))
        put_text(writer, "amq.rabbitmq.reply-to");
    else
        put_property(writer, message, PROPERTY_REPLY_TO);
}

/* Dead-lettering removes the expiration, so it is signed only if it is a request's deadline. A
 * retry or a dead letter of such a request has it in a header. */
static void put_expiration(struct writer *writer, const warren_envelope *envelope) {
    const warren_message *message = envelope->message;
    int64_t ms = 0;
    if (envelope->kind != WARREN_REQUEST ||
        warren_message_header_integer(message, HEADER_REPLY_BY, &ms)) {
        put_text(writer, NULL);
    } else if (!message->properties[PROPERTY_EXPIRATION] &&
               warren_message_header_integer(message, HEADER_ORIGINAL_EXPIRATION, &ms)) {
        char text[sizeof "-9223372036854775808"];
        text_format(text, sizeof text, "%" PRId64, ms);
        put_text(writer, text);
    } else {
        put_property(writer, message, PROPERTY_EXPIRATION);
    }
}

bool canonical_write(EVP_MD_CTX *mac, const char *key_id, const char *space,
                     const warren_envelope *envelope, struct timestamps timestamps,
                     warren_error *error) {
    static const enum property properties[] = {
        PROPERTY_TYPE,       PROPERTY_CONTENT_TYPE, PROPERTY_CONTENT_ENCODING,
        PROPERTY_MESSAGE_ID, PROPERTY_APP_ID,       PROPERTY_CORRELATION_ID,
    };
    const warren_message *message = envelope->message;
    const bool is_reply = envelope->kind == WARREN_REPLY || envelope->kind == WARREN_FAILURE_REPLY;
    struct writer writer = {.mac = mac, .error = error};
    put_text(&writer, "warren-" SIGNATURE_VERSION);
    put_text(&writer, key_id);
    put_text(&writer, space);
    put_text(&writer, name_of_kind(envelope->kind));
    put_text(&writer, envelope->exchange ? envelope->exchange : "");
    put_text(&writer, envelope->destination);
    put_text(&writer, envelope->operation);
    for (size_t i = 0; i < LENGTH_OF(properties); i++)
        put_property(&writer, message, properties[i]);
    put_reply_to(&writer, message);
    put_expiration(&writer, envelope);
    put_head(&writer, TAG_INTEGER, (uint64_t)timestamps.seconds);
    struct field milliseconds =
        timestamps.milliseconds ? *timestamps.milliseconds : (struct field){0};
    milliseconds.name = HEADER_MILLISECONDS;
    put_table(&writer, message->headers, is_reply ? is_covered_in_reply : is_covered,
              timestamps.milliseconds ? &milliseconds : NULL);
    put_bytes(&writer, message->body, message->size);
    feed(&writer, writer.buffer, writer.used);
    return !writer.has_failed;
}
