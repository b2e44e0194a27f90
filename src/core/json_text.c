/* Parses JSON text as other programs write it. Safe on any thread. */
#include "core/json_text.h"

#include "core/error.h"
#include "core/json_placeholder.h"
#include "core/limits.h"

#include <errno.h>
#include <string.h>
#include <uniconv.h>

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"
#define CHARSET_HINT "; if it is not UTF-8, its content type must name the charset"

/* jansson recurses to 2,048 levels, which is more than a small stack holds. */
static bool is_too_deep(const char *text, size_t size) {
    int depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < size && depth <= LIMIT_JSON_DEPTH; i++) {
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else
            depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
    }
    return depth > LIMIT_JSON_DEPTH;
}

static json_t *load(const char *text, size_t size, json_error_t *problem) {
    return json_loadb(text, size, JSON_DECODE_ANY | JSON_ALLOW_NUL, problem);
}

/* Returns false if out of memory. */
static bool load_rewritten(json_rewriter *rewrite, const char *text, size_t size, size_t new_size,
                           json_t **value, json_error_t *problem) {
    char *rewritten = malloc(new_size + 1); /* Never of no bytes. */
    if (!rewritten)
        return false;
    rewrite(text, size, rewritten);
    *value = load(rewritten, new_size, problem);
    free(rewritten);
    return true;
}

/* For text that jansson has refused with `problem`. */
static json_t *load_with_placeholders(const char *text, size_t size, json_error_t *problem,
                                      warren_error *error) {
    json_t *value = NULL;
    json_t *blanked = NULL;
    const size_t new_size = json_placeholders_insert(text, size, NULL);
    const bool has_memory =
        new_size == size ||
        (load_rewritten(json_placeholders_insert, text, size, new_size, &value, problem) &&
         (value || load_rewritten(json_placeholders_blank, text, size, size, &blanked, problem)));
    if (!has_memory || blanked)
        error_no_memory(error);
    else if (!value)
        error_set(error, WARREN_INVALID, "malformed JSON at line %d, column %d: %s%s",
                  problem->line, problem->column, problem->text,
                  json_error_code(problem) == json_error_invalid_utf8 ? CHARSET_HINT : "");
    json_decref(blanked);
    return value;
}

json_t *json_text_parse(const char *text, size_t size, warren_error *error) {
    const size_t mark_size = strlen(BYTE_ORDER_MARK);
    if (size >= mark_size && memcmp(text, BYTE_ORDER_MARK, mark_size) == 0) {
        text += mark_size;
        size -= mark_size;
    }
    while (size && !text[size - 1])
        size--;
    if (is_too_deep(text, size)) {
        error_set(error, WARREN_TOO_LARGE, "the JSON is nested over %d levels deep",
                  LIMIT_JSON_DEPTH);
        return NULL;
    }
    /* jansson misses a zero byte that follows a number or a keyword. */
    const char *zero = memchr(text, '\0', size);
    if (zero) {
        /* UTF-16 and UTF-32 have one in their first four bytes. */
        error_set(error, WARREN_INVALID, "malformed JSON: a zero byte at offset %td%s", zero - text,
                  zero - text < 4 ? CHARSET_HINT : "");
        return NULL;
    }
    json_error_t problem;
    json_t *value = load(text, size, &problem);
    return value ? value : load_with_placeholders(text, size, &problem, error);
}

static json_t *decode_and_parse(const char *charset, const char *text, size_t size,
                                warren_error *error) {
    size_t length = 0;
    uint8_t *utf8 = u8_conv_from_encoding(charset, iconveh_error, text, size, NULL, NULL, &length);
    json_t *value = NULL;
    if (utf8)
        value = json_text_parse((const char *)utf8, length, error);
    else if (errno == ENOMEM)
        error_no_memory(error);
    else if (errno == EINVAL)
        error_set(error, WARREN_INVALID,
                  "the body is not UTF-8 JSON, and its charset or encoding \"%s\" is not known",
                  charset);
    else
        error_set(error, WARREN_INVALID, "the body is not valid in its charset \"%s\"", charset);
    free(utf8);
    return value;
}

json_t *json_text_parse_in(const char *charset, const char *text, size_t size,
                           warren_error *error) {
    /* Some senders label UTF-8 wrongly, and the first release read their messages. Text in another
     * charset is hardly ever valid UTF-8 with another meaning. */
    warren_error problem;
    json_t *value = json_text_parse(text, size, &problem);
    if (!value && problem.kind != WARREN_NO_RESOURCE)
        return decode_and_parse(charset, text, size, error);
    if (!value)
        error_copy(error, &problem);
    return value;
}
