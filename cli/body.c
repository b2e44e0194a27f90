/*
 * Makes messages from text. JSON is validated but sent as it came, because parsing and printing it
 * again could change its numbers. No state.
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
static const char byte_order_mark[] = "\xEF\xBB\xBF";
enum { BOM_SIZE = sizeof byte_order_mark - 1 };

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

size_t body_bom_size(const char *text, size_t size) {
    return size >= BOM_SIZE && memcmp(text, byte_order_mark, BOM_SIZE) == 0 ? BOM_SIZE : 0;
}

warren_message *body_from_line(const char *text, size_t size, uint64_t number) {
    const size_t bom_size = body_bom_size(text, size);
    text += bom_size;
    size -= bom_size;
    json_error_t problem;
    if (size > MAX_BODY_SIZE)
        complain("the body is over the limit of %d bytes", MAX_BODY_SIZE);
    else if (!check_json(text, size, &problem))
        complain("malformed JSON at line %" PRId64 ", column %d: %s%s",
                 (int64_t)number - 1 + problem.line, problem.column, problem.text,
                 u8_check((const uint8_t *)text, size) ? "; save it as UTF-8" : "");
    else
        return warren_message_from_bytes(text, size, json_content_type);
    return NULL;
}

static warren_message *read_standard_input(void) {
    enum { BUFFER_SIZE = BOM_SIZE + MAX_BODY_SIZE + 1 };
    warren_message *message = NULL;
    char *text = malloc(BUFFER_SIZE);
    const size_t size = text ? fread(text, 1, BUFFER_SIZE, stdin) : 0;
    if (!text || ferror(stdin))
        complain("cannot read standard input: %s", strerror(errno));
    else
        message = body_from_line(text, size, 1);
    free(text);
    return message;
}

warren_message *body_from_operand(const char *operand) {
    if (!operand)
        return warren_message_from_bytes("", 0, NULL);
    if (strcmp(operand, "-") == 0)
        return read_standard_input();
    return body_from_line(operand, strlen(operand), 1);
}

void body_add_headers(warren_message *message, const struct pairs *headers) {
    for (size_t i = 0; i < headers->count; i++)
        warren_message_set_header(message, headers->items[i].name, headers->items[i].value);
}

bool body_is_json(const void *data, size_t size) {
    return check_json(data, size, NULL);
}

const char *body_content_type(const void *data, size_t size) {
    if (body_is_json(data, size))
        return json_content_type;
    return u8_check(data, size) ? "application/octet-stream" : "text/plain";
}
