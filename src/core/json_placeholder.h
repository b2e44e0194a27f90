/*
 * Carries through jansson what other programs write and jansson refuses. Safe on any thread.
 *
 * Each such value becomes a string that ends in a marker, which is random for each run of the
 * program. So no ordinary string is taken for one, and it survives json_deep_copy. Printing puts
 * the original back.
 *
 *   a number out of range, NaN or Infinity      TEXT \0 MARKER
 *   a string with a lone surrogate              TEXT \0 MARKER CODES
 *   a key with a lone surrogate or \u0000       TEXT MARKER CODES
 *
 * In the last two, TEXT has U+FFFD for each such character, and CODES has four hexadecimal digits
 * for each U+FFFD in TEXT. The zero byte makes a value read as a C string of TEXT alone.
 */
#ifndef CORE_JSON_PLACEHOLDER_H
#define CORE_JSON_PLACEHOLDER_H

#include <jansson.h>
#include <stdbool.h>

/* These rewrite JSON text in linear time. Each returns the size of the result, and writes that to
 * `out` unless it is NULL. */
typedef size_t json_rewriter(const char *text, size_t size, char *out);
json_rewriter json_placeholders_insert;
json_rewriter json_placeholders_restore; /* For text that jansson has printed compactly. */
/* Puts ordinary values of the same length instead, so that an error has its true position. */
json_rewriter json_placeholders_blank;

/* Whether JSON text or a string's value holds any. */
bool json_placeholders_occur(const char *text, size_t size);

/* From here on, a double that is whole may be a rounded integer. */
#define LEAST_INEXACT_INTEGER 0x1p53

enum { NUMBER_TEXT_SIZE = 64 };

/* Writes a number, or the placeholder of one, for an error's message. A long one is cut. */
void json_number_describe(const json_t *number, char text[NUMBER_TEXT_SIZE]);

/* Reads any number, or the placeholder of one, as the nearest double. Returns false if that has
 * rounded an integer, or made a finite number infinite. Any other value reads as 0. */
bool json_number_to_double(const json_t *number, double *value);

/* Reads an integer, or a real such as 1.0 or 1e3 that is too small to have been rounded to one. */
bool json_number_to_integer(const json_t *number, json_int_t *value);

#endif
