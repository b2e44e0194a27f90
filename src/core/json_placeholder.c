/* Puts placeholders into JSON text, and takes them out. See json_placeholder.h for their form. */
#include "core/json_placeholder.h"

#include "core/container.h"
#include "core/text.h"

#include <float.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <warren/message.h>

#define ZERO_ESCAPE "\\u0000"
#define REPLACEMENT_UTF8 "\xEF\xBF\xBD"

enum {
    MARKER_SIZE = 16,
    CODE_SIZE = 4,
    ESCAPE_SIZE = 2 + CODE_SIZE,
    HEXADECIMAL = 16,
    NO_CODE = -1,
    FIRST_HIGH_SURROGATE = 0xD800,
    FIRST_LOW_SURROGATE = 0xDC00,
    LAST_SURROGATE = 0xDFFF,
    REPLACEMENT = 0xFFFD,
};

/* ---- The marker ---- */

static char marker[MARKER_SIZE + 1];
static atomic_bool has_marker; /* Until then there are no placeholders to look for. */

/* It follows a key's text, where a first digit would complete a \u escape that is cut short. */
static void make_marker(void) {
    text_random_hex(marker, sizeof marker);
    marker[0] = 'x';
    has_marker = true;
}

bool json_placeholders_occur(const char *text, size_t size) {
    return has_marker && memmem(text, size, marker, MARKER_SIZE);
}

/* ---- Reading JSON text, which may be malformed ---- */

struct span {
    const char *at;
    const char *end;
};

static size_t length_of(struct span span) {
    return (size_t)(span.end - span.at);
}

static bool starts_with(struct span span, const char *prefix) {
    return length_of(span) >= strlen(prefix) && memcmp(span.at, prefix, strlen(prefix)) == 0;
}

static bool skip_one_of(struct span *span, const char *characters) {
    const bool is_there = span->at < span->end && *span->at && strchr(characters, *span->at);
    span->at += is_there;
    return is_there;
}

static bool is_word_character(char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-' ||
           c == '+' || c == '.';
}

/* Takes a string with its quotes, a number or a keyword, or else one byte. A string that does not
 * end takes all the rest, and is not reported as a string. */
static struct span take_token(struct span *text, bool *is_string) {
    const char *start = text->at++;
    *is_string = false;
    if (*start == '"') {
        while (text->at < text->end && !*is_string) {
            *is_string = *text->at == '"';
            text->at += *text->at == '\\' && length_of(*text) > 1 ? 2 : 1;
        }
    } else if (is_word_character(*start)) {
        while (text->at < text->end && is_word_character(*text->at))
            text->at++;
    }
    return (struct span){start, text->at};
}

static bool follows_key(struct span rest) {
    while (skip_one_of(&rest, " \t\r\n"))
        continue;
    return starts_with(rest, ":");
}

static long code_at(struct span span) {
    char digits[CODE_SIZE + 1] = "";
    if (length_of(span) >= CODE_SIZE)
        memcpy(digits, span.at, CODE_SIZE);
    return strspn(digits, "0123456789abcdefABCDEF") == CODE_SIZE ? strtol(digits, NULL, HEXADECIMAL)
                                                                 : NO_CODE;
}

static long escape_at(struct span span) {
    return starts_with(span, "\\u") ? code_at((struct span){span.at + 2, span.end}) : NO_CODE;
}

/* A piece of a string. Only U+FFFD, and a \u escape that is not half of a pair, have a code. */
struct character {
    struct span text;
    long code;
};

static struct character take_character(struct span *content) {
    long code = escape_at(*content);
    size_t size = *content->at == '\\' ? 2 : 1;
    if (code != NO_CODE) {
        size = ESCAPE_SIZE;
        const long next = escape_at((struct span){content->at + size, content->end});
        if (code >= FIRST_HIGH_SURROGATE && code < FIRST_LOW_SURROGATE &&
            next >= FIRST_LOW_SURROGATE && next <= LAST_SURROGATE) {
            size += ESCAPE_SIZE;
            code = NO_CODE;
        }
    } else if (starts_with(*content, REPLACEMENT_UTF8)) {
        size = strlen(REPLACEMENT_UTF8);
        code = REPLACEMENT;
    }
    content->at += size;
    return (struct character){{content->at - size, content->at}, code};
}

static struct span without_quotes(struct span string) {
    return (struct span){string.at + 1, string.end - 1};
}

/* ---- What jansson refuses ---- */

static bool is_refused_code(long code, bool is_key) {
    return (code >= FIRST_HIGH_SURROGATE && code <= LAST_SURROGATE) || (is_key && code == 0);
}

static bool is_refused_string(struct span string, bool is_key) {
    if (!memchr(string.at, '\\', length_of(string)))
        return false;
    for (struct span rest = without_quotes(string); rest.at < rest.end;)
        if (is_refused_code(take_character(&rest).code, is_key))
            return true;
    return false;
}

static bool skip_digits(struct span *span) {
    const char *start = span->at;
    while (span->at < span->end && *span->at >= '0' && *span->at <= '9')
        span->at++;
    return span->at > start;
}

/* The grammar of RFC 8259, section 6. */
static bool is_number(struct span word) {
    skip_one_of(&word, "-");
    if (!skip_one_of(&word, "0") && !skip_digits(&word))
        return false;
    if (skip_one_of(&word, ".") && !skip_digits(&word))
        return false;
    if (!skip_one_of(&word, "eE"))
        return word.at == word.end;
    skip_one_of(&word, "+-");
    return skip_digits(&word) && word.at == word.end;
}

static bool is_refused_number(struct span word) {
    static const char *const names[] = {"NaN", "Infinity", "-Infinity"};
    enum { SHORTEST_LARGE_INTEGER = sizeof "9223372036854775808" - 1 };
    const size_t size = length_of(word);
    for (size_t i = 0; i < LENGTH_OF(names); i++)
        if (size == strlen(names[i]) && starts_with(word, names[i]))
            return true;
    const bool may_overflow =
        size >= SHORTEST_LARGE_INTEGER || memchr(word.at, 'e', size) || memchr(word.at, 'E', size);
    if (!may_overflow || !is_number(word))
        return false;
    json_error_t problem;
    json_t *number = json_loadb(word.at, size, JSON_DECODE_ANY, &problem);
    const bool overflows = !number && json_error_code(&problem) == json_error_numeric_overflow;
    json_decref(number);
    return overflows;
}

/* ---- Writing ---- */

struct output {
    char *buffer; /* NULL while measuring. */
    size_t size;
};

static void put(struct output *output, struct span text) {
    if (output->buffer)
        memcpy(output->buffer + output->size, text.at, length_of(text));
    output->size += length_of(text);
}

static void put_text(struct output *output, const char *text) {
    put(output, (struct span){text, text + strlen(text)});
}

/* Writes all of a string but its closing quote. */
static void put_replaced(struct output *output, struct span string, bool is_key) {
    put_text(output, "\"");
    for (struct span rest = without_quotes(string); rest.at < rest.end;) {
        const struct character character = take_character(&rest);
        if (is_refused_code(character.code, is_key))
            put_text(output, "\\uFFFD");
        else
            put(output, character.text);
    }
}

static void put_codes(struct output *output, struct span string, bool is_key) {
    for (struct span rest = without_quotes(string); rest.at < rest.end;) {
        const struct character character = take_character(&rest);
        if (character.code == REPLACEMENT)
            put_text(output, "FFFD");
        else if (is_refused_code(character.code, is_key))
            put(output, (struct span){character.text.end - CODE_SIZE, character.text.end});
    }
}

typedef void token_writer(struct output *output, struct span token, bool is_string, bool is_key);

static size_t rewrite(struct span text, struct output output, token_writer *write_token) {
    while (text.at < text.end) {
        bool is_string = false;
        const struct span token = take_token(&text, &is_string);
        write_token(&output, token, is_string, is_string && follows_key(text));
    }
    return output.size;
}

static void insert_token(struct output *output, struct span token, bool is_string, bool is_key) {
    if (is_string && is_refused_string(token, is_key)) {
        put_replaced(output, token, is_key);
        put_text(output, is_key ? "" : ZERO_ESCAPE);
        put_text(output, marker);
        put_codes(output, token, is_key);
        put_text(output, "\"");
    } else if (is_refused_number(token)) {
        put_text(output, "\"");
        put(output, token);
        put_text(output, ZERO_ESCAPE);
        put_text(output, marker);
        put_text(output, "\"");
    } else {
        put(output, token);
    }
}

size_t json_placeholders_insert(const char *text, size_t size, char *out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_marker);
    return rewrite((struct span){text, text + size}, (struct output){.buffer = out}, insert_token);
}

static void blank_token(struct output *output, struct span token, bool is_string, bool is_key) {
    if (is_string) {
        put_replaced(output, token, is_key);
        put_text(output, "\"");
    } else if (is_refused_number(token)) {
        for (const char *at = token.at; at < token.end; at++)
            put_text(output, at == token.at ? "0" : " ");
    } else {
        put(output, token);
    }
}

size_t json_placeholders_blank(const char *text, size_t size, char *out) {
    return rewrite((struct span){text, text + size}, (struct output){.buffer = out}, blank_token);
}

/* ---- Restoring ---- */

/* A program may print a marker with json_dumps, and so let a sender learn it. These checks keep a
 * forged placeholder from meaning more than that sender could have written outright. */
static bool split_placeholder(struct span string, struct span *text, struct span *codes) {
    struct span rest = *text = without_quotes(string);
    size_t replacements = 0;
    for (text->end = rest.at; !starts_with(rest, marker);) {
        if (rest.at == rest.end)
            return false;
        const struct character character = take_character(&rest);
        replacements += character.code == REPLACEMENT;
        text->end = character.code == 0 ? character.text.at : character.text.end;
    }
    *codes = (struct span){rest.at + MARKER_SIZE, rest.end};
    for (rest = *codes; rest.at < rest.end; rest.at += CODE_SIZE)
        if (code_at(rest) != REPLACEMENT && !is_refused_code(code_at(rest), true))
            return false;
    return length_of(*codes) == replacements * CODE_SIZE;
}

static void put_restored(struct output *output, struct span text, struct span codes) {
    put_text(output, "\"");
    while (text.at < text.end) {
        struct character character = take_character(&text);
        if (character.code == REPLACEMENT) {
            put_text(output, "\\u");
            character.text = (struct span){codes.at, codes.at + CODE_SIZE};
            codes.at += CODE_SIZE;
        }
        put(output, character.text);
    }
    put_text(output, "\"");
}

static void restore_token(struct output *output, struct span token, bool is_string, bool is_key) {
    struct span text;
    struct span codes;
    const bool is_placeholder = is_string && json_placeholders_occur(token.at, length_of(token)) &&
                                split_placeholder(token, &text, &codes);
    if (is_placeholder && length_of(codes))
        put_restored(output, text, codes);
    else
        put(output, is_placeholder && !is_key && is_refused_number(text) ? text : token);
}

size_t json_placeholders_restore(const char *text, size_t size, char *out) {
    return rewrite((struct span){text, text + size}, (struct output){.buffer = out}, restore_token);
}

/* ---- Reading numbers ---- */

const char *warren_json_number_text(const json_t *value) {
    const char *text = json_string_value(value);
    if (!text || !has_marker)
        return NULL;
    const size_t length = strlen(text);
    return json_string_length(value) == length + 1 + MARKER_SIZE &&
                   memcmp(text + length + 1, marker, MARKER_SIZE) == 0 &&
                   is_refused_number((struct span){text, text + length})
               ? text
               : NULL;
}

void json_number_describe(const json_t *number, char text[NUMBER_TEXT_SIZE]) {
    enum { MOST_DIGITS = NUMBER_TEXT_SIZE - sizeof "..." };
    const char *digits = warren_json_number_text(number);
    if (digits)
        text_format(text, NUMBER_TEXT_SIZE, "%.*s%s", MOST_DIGITS, digits,
                    strlen(digits) > MOST_DIGITS ? "..." : "");
    else if (json_is_integer(number))
        text_format(text, NUMBER_TEXT_SIZE, "%" JSON_INTEGER_FORMAT, json_integer_value(number));
    else
        text_format(text, NUMBER_TEXT_SIZE, "%.*g", DBL_DECIMAL_DIG, json_real_value(number));
}

static bool prints_as(double value, const char *digits) {
    char printed[DBL_MAX_10_EXP + sizeof "-1"];
    return snprintf(printed, sizeof printed, "%.0f", value) > 0 && strcmp(printed, digits) == 0;
}

bool json_number_to_double(const json_t *number, double *value) {
    *value = json_number_value(number);
    if (json_is_integer(number))
        return *value < -(double)INT64_MIN && (json_int_t)*value == json_integer_value(number);
    const char *text = warren_json_number_text(number);
    if (!text)
        return true;
    /* Such a real is out of range. strtod would look for the locale's decimal point in it. */
    if (strpbrk(text, ".eE")) {
        *value = *text == '-' ? -HUGE_VAL : HUGE_VAL;
        return false;
    }
    *value = strtod(text, NULL);
    return strpbrk(text, "NI") || prints_as(*value, text);
}

bool json_number_to_integer(const json_t *number, json_int_t *value) {
    const double real = json_real_value(number);
    const bool is_whole =
        json_is_real(number) && real == trunc(real) && fabs(real) < LEAST_INEXACT_INTEGER;
    *value = is_whole ? (json_int_t)real : json_integer_value(number);
    return is_whole || json_is_integer(number);
}
