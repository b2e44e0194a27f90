/* A header's typed value. Fields are chained into lists and tables, and live in an arena.
 * Whoever builds them keeps their depth within LIMIT_HEADER_DEPTH, so walking them may recurse. */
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
    uint32_t size; /* Of `text`. */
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

/* The first field of that name in a chain, or NULL. */
const struct field *field_find(const struct field *fields, const char *name);

/* The value as a C string. NULL for no field, another kind, or text with a zero byte inside. */
const char *field_text(const struct field *field);

/* Reads an integer or a decimal string. False for no field. */
bool field_integer(const struct field *field, int64_t *value);

/* A deep copy of one field, without its `next`. NULL without memory. */
struct field *field_copy(struct arena *arena, const struct field *field);

/* At most this many bytes on the wire, for the whole chain. */
size_t fields_size(const struct field *fields);

/* New JSON object of a table's chain. */
json_t *fields_to_json(const struct field *fields);

#endif
