/* Formats a message and its metadata as one line of JSON. No state. */
#include "envelope.h"

#include "body.h"
#include "report.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

static bool set_base64_body(json_t *envelope, const void *data, size_t size) {
    unsigned char *text = malloc((size + 2) / 3 * 4 + 1);
    if (!text)
        return false;
    EVP_EncodeBlock(text, data, (int)size);
    const bool set = json_object_set_new(envelope, "body_base64", json_string((char *)text)) == 0;
    free(text);
    return set;
}

static bool set_body(json_t *envelope, const char *data, size_t size) {
    json_t *text = json_stringn(data, size);
    return text ? json_object_set_new(envelope, "body", text) == 0
                : set_base64_body(envelope, data, size);
}

/* JSON can have line breaks only between tokens, so removing them is safe. */
static void print_on_one_line(FILE *stream, const char *json) {
    while (*json) {
        const size_t length = strcspn(json, "\r\n");
        fwrite(json, 1, length, stream);
        json += length + strspn(json + length, "\r\n");
    }
}

static bool has_nan_or_infinity(json_t *value) {
    const char *number = warren_json_number_text(value);
    bool has_one = number && strpbrk(number, "NI");
    for (size_t i = 0; !has_one && i < json_array_size(value); i++)
        has_one = has_nan_or_infinity(json_array_get(value, i));
    for (void *member = json_object_iter(value); !has_one && member;
         member = json_object_iter_next(value, member))
        has_one = has_nan_or_infinity(json_object_iter_value(member));
    return has_one;
}

/* Returns a new message with the body as standard JSON in UTF-8, or NULL if it has no such form. A
 * body that already has that form stays as it is. */
static warren_message *as_standard_json(warren_message *message) {
    const char *type = warren_message_content_type(message);
    if (type && !strcasestr(type, "json"))
        return NULL;
    if (body_is_json(warren_message_data(message), warren_message_size(message)))
        return warren_message_ref(message);
    json_t *value = type ? warren_message_json(message, NULL) : NULL;
    return value && !has_nan_or_infinity(value) ? warren_message_from_json(json_incref(value))
                                                : NULL;
}

/* `headers` is easy to read, but loses types and bytes. `typed_headers` repeats the headers that it
 * changes, in the form that -J takes. */
static bool set_headers(json_t *envelope, const warren_message *message) {
    json_t *headers = warren_message_headers(message);
    json_t *typed = json_object();
    bool is_set = json_object_set_new(envelope, "headers", headers) == 0 && typed;
    for (void *header = is_set ? json_object_iter(headers) : NULL; is_set && header;
         header = json_object_iter_next(headers, header)) {
        const char *name = json_object_iter_key(header);
        json_t *value = warren_message_header_json(message, name);
        if (value && !json_equal(value, json_object_iter_value(header)))
            is_set = json_object_set(typed, name, value) == 0;
        json_decref(value);
    }
    if (is_set && json_object_size(typed))
        is_set = json_object_set(envelope, "typed_headers", typed) == 0;
    json_decref(typed);
    return is_set;
}

bool envelope_print(FILE *stream, warren_message *message, json_t *envelope) {
    const char *data = warren_message_data(message);
    const size_t size = warren_message_size(message);
    const char *type = warren_message_content_type(message);
    warren_message *json = as_standard_json(message);

    /* These two are left out if the message has none, or if they are not text. */
    json_object_set_new(envelope, "id", json_string(warren_message_id(message)));
    json_object_set_new(envelope, "content_type", json_string(type));
    if (json_object_set_new(envelope, "properties", warren_message_properties(message)) != 0 ||
        !set_headers(envelope, message) || (!json && !set_body(envelope, data, size))) {
        warren_message_release(json);
        return complain("out of memory");
    }

    fputc('{', stream);
    const bool printed = json_dumpf(envelope, stream, JSON_COMPACT | JSON_EMBED) == 0;
    if (json) {
        fputs(",\"body\":", stream);
        print_on_one_line(stream, warren_message_data(json));
    }
    warren_message_release(json);
    fputs("}\n", stream);
    /* The caller's flush reports a failed write. */
    return printed || ferror(stream) || complain("out of memory");
}

warren_message *envelope_of(warren_message *message, json_t *metadata) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    const bool printed = stream && envelope_print(stream, message, metadata);
    const bool is_written = stream && !ferror(stream);
    const bool is_closed =
        (stream && fclose(stream) == 0 && is_written) || complain("out of memory");
    warren_message *envelope =
        printed && is_closed ? warren_message_from_bytes(text, size, NULL) : NULL;
    free(text);
    json_decref(metadata);
    return envelope;
}
