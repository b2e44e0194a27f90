/* Writes messages to standard output. One thread at a time. */
#include "output.h"

#include "body.h"
#include "report.h"

#include <errno.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool output_in_envelopes;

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

/* JSON has line breaks only between its tokens, where they can go. */
static void print_on_one_line(const char *json) {
    while (*json) {
        const size_t length = strcspn(json, "\r\n");
        fwrite(json, 1, length, stdout);
        json += length + strspn(json + length, "\r\n");
    }
}

static bool print_envelope(warren_message *message, json_t *envelope) {
    const char *data = warren_message_data(message);
    const size_t size = warren_message_size(message);
    const char *type = warren_message_content_type(message);
    const bool is_json = (!type || strcasestr(type, "json")) && body_is_json(data, size);

    /* These two are left out if the message has none, or if they are not text. */
    json_object_set_new(envelope, "id", json_string(warren_message_id(message)));
    json_object_set_new(envelope, "content_type", json_string(type));
    if (json_object_set_new(envelope, "headers", warren_message_headers(message)) != 0 ||
        (!is_json && !set_body(envelope, data, size)))
        return complain("out of memory");

    putchar('{');
    const bool printed = json_dumpf(envelope, stdout, JSON_COMPACT | JSON_EMBED) == 0;
    if (is_json) {
        fputs(",\"body\":", stdout);
        print_on_one_line(data);
    }
    puts("}");
    return printed || complain("cannot print the envelope: %s", strerror(errno));
}

static bool print_body(const warren_message *message) {
    const char *data = warren_message_data(message);
    const size_t size = warren_message_size(message);
    fwrite(data, 1, size, stdout);
    if (size == 0 || data[size - 1] != '\n')
        putchar('\n');
    return true;
}

bool output_message(warren_message *message, json_t *metadata) {
    const bool printed =
        output_in_envelopes ? print_envelope(message, metadata) : print_body(message);
    json_decref(metadata);
    return printed && output_flush();
}

bool output_flush(void) {
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           complain("cannot write to standard output: %s", strerror(errno));
}
