/*
 * The typed value of a header. Fields are linked into lists and tables, and live in an arena. Code
 * that builds fields must keep their depth within LIMIT_HEADER_DEPTH, so that code that walks them
 * can recurse safely.
 */
#ifndef CORE_FIELD_H
#define CORE_FIELD_H

#include "core/arena.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum field_kind {
    FIELD_NULL,
    FIELD_BOOLEAN,
    FIELD_INTEGER,
    FIELD_REAL,
    FIELD_DECIMAL,
    FIELD_TIMESTAMP, /* Seconds, in `integer`. */
    FIELD_TEXT,
    FIELD_BYTES,
    FIELD_LIST,
    FIELD_TABLE,
};

struct field {
    struct field *next;
    const char *name; /* NULL in a list. */
    enum field_kind kind;
    union {
        uint32_t size;     /* Of `text`. */
        uint8_t wire_type; /* The AMQP type that a number arrived as, or 0 for the usual one. */
    };
    union {
        bool boolean;
        int64_t integer;
        double real;
        struct {
            uint32_t value;
            uint8_t places;
        } decimal;
        const char *text;    /* Text or bytes, with a zero byte after them. */
        struct field *items; /* Of a list or a table. */
    };
};

static inline bool field_has_text(const struct field *field) {
    return field->kind == FIELD_TEXT || field->kind == FIELD_BYTES;
}

static inline bool field_has_items(const struct field *field) {
    return field->kind == FIELD_LIST || field->kind == FIELD_TABLE;
}

/* Returns the first of the linked fields that has this name, or NULL. */
const struct field *field_find(const struct field *fields, const char *name);

/* Returns the value as a C string. Returns NULL if `field` is NULL, is neither text nor bytes, or
 * contains a zero byte. */
const char *field_text(const struct field *field);

/* Reads an integer or a decimal string. Returns false if `field` is neither, or is NULL. */
bool field_integer(const struct field *field, int64_t *value);

/* Reads a real, a decimal or an integer. Returns false if `field` is none of those, or is NULL. */
bool field_real(const struct field *field, double *value);

/* Whether a stream queue would have to store a decimal of these headers. RabbitMQ cannot, and
 * closes the connection that sent it. */
bool fields_have_stored_decimal(const struct field *headers);

/* Whether two fields have the same name, type and value. Their `next` does not count. */
bool field_equals(const struct field *a, const struct field *b);

/* Makes a deep copy of one field, without its `next`. Returns NULL if out of memory. */
struct field *field_copy(struct arena *arena, const struct field *field);

/* Returns an upper bound on the encoded size of all the linked fields. */
size_t fields_size(const struct field *fields);

/* Returns a new JSON object with the fields of a table. */
json_t *fields_to_json(const struct field *fields);

#endif
