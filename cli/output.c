/* Writes messages to standard output. One thread at a time. */
#include "output.h"

#include "body.h"

#include <errno.h>
#include <openssl/evp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool output_in_envelopes;
bool output_is_raw;

bool output_check_flags(void) {
    return !(output_is_raw && output_in_envelopes) || complain("choose --raw or --envelope");
}

bool output_has_no_reader(void) {
    struct pollfd output = {.fd = STDOUT_FILENO};
    return poll(&output, 1, 0) == 1 && (output.revents & (POLLERR | POLLHUP));
}

static bool report_failed_write(void) {
    return errno != EPIPE && complain("cannot write to standard output: %s", strerror(errno));
}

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

static bool print_envelope(FILE *stream, warren_message *message, json_t *envelope) {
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

    fputc('{', stream);
    const bool printed = json_dumpf(envelope, stream, JSON_COMPACT | JSON_EMBED) == 0;
    if (is_json) {
        fputs(",\"body\":", stream);
        print_on_one_line(stream, data);
    }
    fputs("}\n", stream);
    return printed || report_failed_write();
}

static bool print_body(const warren_message *message) {
    const char *data = warren_message_data(message);
    const size_t size = warren_message_size(message);
    fwrite(data, 1, size, stdout);
    if (!output_is_raw && (size == 0 || data[size - 1] != '\n'))
        putchar('\n');
    return true;
}

bool output_message(warren_message *message, json_t *metadata) {
    const bool printed =
        output_in_envelopes ? print_envelope(stdout, message, metadata) : print_body(message);
    json_decref(metadata);
    return printed && output_flush();
}

warren_message *output_envelope_of(warren_message *message, json_t *metadata) {
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    const bool printed = stream && print_envelope(stream, message, metadata);
    const bool is_closed = (stream && fclose(stream) == 0) || complain("out of memory");
    warren_message *envelope =
        printed && is_closed ? warren_message_from_bytes(text, size, NULL) : NULL;
    free(text);
    json_decref(metadata);
    return envelope;
}

void output_json(json_t *value) {
    enum { DIGITS = 9 };
    json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(DIGITS));
    putchar('\n');
    json_decref(value);
}

bool output_flush(void) {
    return (fflush(stdout) == 0 && !ferror(stdout)) || report_failed_write();
}

enum exit_status output_failure_status(void) {
    return output_has_no_reader() ? EXIT_DONE : EXIT_USAGE;
}

enum exit_status output_finish(enum exit_status status) {
    return output_flush() || status != EXIT_DONE ? status : output_failure_status();
}
