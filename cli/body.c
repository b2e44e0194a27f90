/*
 * Makes messages from text. JSON is validated but sent as it came, because parsing and printing it
 * again could change its numbers. The main thread sets the flags.
 */
#include "body.h"

#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistr.h>

static const char json_content_type[] = "application/json";
static const char text_content_type[] = "text/plain";
static const char byte_order_mark[] = "\xEF\xBB\xBF";
enum { BOM_SIZE = sizeof byte_order_mark - 1 };

bool body_is_text;
bool body_is_untouched;
bool body_has_text_flag;

static bool check_json(const char *text, size_t size, json_error_t *problem) {
    /* Parse integers as reals, so that one of over 63 bits is accepted. */
    const size_t flags = JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL;
    json_t *value = json_loadb(text, size, flags, problem);
    const bool is_json = value != NULL;
    json_decref(value);
    if (!is_json || !memchr(text, '\0', size))
        return is_json;
    /* jansson ignores a zero byte after a number or a literal. */
    if (problem)
        *problem = (json_error_t){
            .line = 1, .column = (int)strlen(text) + 1, .text = "a zero byte is not JSON"};
    return false;
}

/* The library also reads what jansson alone refuses, such as Python's NaN. */
static bool library_reads(const char *text, size_t size, warren_error *error) {
    if (memchr(text, '\0', size) || !body_is_utf8(text, size))
        return false;
    warren_message *message = warren_message_from_bytes(text, size, NULL);
    const bool is_read = warren_message_json(message, error) != NULL;
    warren_message_release(message);
    return is_read;
}

size_t body_bom_size(const char *text, size_t size) {
    return size >= BOM_SIZE && memcmp(text, byte_order_mark, BOM_SIZE) == 0 ? BOM_SIZE : 0;
}

bool body_is_utf8(const char *data, size_t size) {
    return !u8_check((const uint8_t *)data, size);
}

static bool check_size(size_t size) {
    return size <= MAX_BODY_SIZE ||
           complain("the body is over the limit of %d bytes", MAX_BODY_SIZE);
}

static const char *advice_for(const char *text, size_t size) {
    if (!body_is_utf8(text, size))
        return "; save it as UTF-8";
    const bool was_meant_as_json = size && strchr("{[\" \t\r\n", *text);
    return body_has_text_flag && !was_meant_as_json ? "; to send text, add --text" : "";
}

static bool check_json_line(const char *text, size_t size, uint64_t number) {
    static const char prefix[] = "malformed JSON at line ";
    json_error_t problem;
    warren_error error = {0};
    if (check_json(text, size, &problem) || library_reads(text, size, &error))
        return true;
    /* jansson may have stopped early, at something that the library reads. */
    if (strncmp(error.message, prefix, strlen(prefix)) == 0) {
        char *rest = NULL;
        const long line = strtol(error.message + strlen(prefix), &rest, 10);
        return complain("%s%" PRId64 "%s%s", prefix, (int64_t)number - 1 + line, rest,
                        advice_for(text, size));
    }
    return complain("malformed JSON at line %" PRId64 ", column %d: %s%s",
                    (int64_t)number - 1 + problem.line, problem.column, problem.text,
                    advice_for(text, size));
}

/* UTF-16 has zero bytes, and would be cut in the middle of its line breaks. */
static bool check_text_line(const char *text, size_t size, uint64_t number) {
    return (body_is_utf8(text, size) && !memchr(text, '\0', size)) ||
           complain("line %" PRIu64 " is not UTF-8 text; save it as UTF-8, or send the whole input "
                    "as one message with -",
                    number);
}

warren_message *body_from_line(const char *text, size_t size, uint64_t number) {
    const size_t bom_size = body_bom_size(text, size);
    text += bom_size;
    size -= bom_size;
    if (!check_size(size) ||
        !(body_is_text ? check_text_line : check_json_line)(text, size, number))
        return NULL;
    return warren_message_from_bytes(text, size,
                                     body_is_text ? text_content_type : json_content_type);
}

static warren_message *from_whole_input(const char *data, size_t size) {
    if (!body_is_text && !body_is_untouched)
        return body_from_line(data, size, 1);
    const bool is_plain_text = body_is_text && body_is_utf8(data, size);
    const size_t bom_size = is_plain_text && !body_is_untouched ? body_bom_size(data, size) : 0;
    if (!check_size(size - bom_size))
        return NULL;
    return warren_message_from_bytes(data + bom_size, size - bom_size,
                                     is_plain_text ? text_content_type
                                                   : body_content_type(data, size));
}

static warren_message *read_standard_input(void) {
    enum { BUFFER_SIZE = BOM_SIZE + MAX_BODY_SIZE + 1 };
    warren_message *message = NULL;
    char *text = malloc(BUFFER_SIZE);
    const size_t size = text ? fread(text, 1, BUFFER_SIZE, stdin) : 0;
    if (!text || ferror(stdin))
        complain("cannot read standard input: %s", strerror(errno));
    else
        message = from_whole_input(text, size);
    free(text);
    return message;
}

warren_message *body_from_operand(const char *operand) {
    if (!operand)
        return warren_message_from_bytes("", 0, NULL);
    if (strcmp(operand, "-") == 0)
        return read_standard_input();
    return from_whole_input(operand, strlen(operand));
}

bool body_is_json(const void *data, size_t size) {
    return check_json(data, size, NULL);
}

const char *body_content_type(const void *data, size_t size) {
    if (body_is_json(data, size) || library_reads(data, size, NULL))
        return json_content_type;
    return body_is_utf8(data, size) ? text_content_type : "application/octet-stream";
}
