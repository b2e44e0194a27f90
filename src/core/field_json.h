/*
 * Converts between fields and typed JSON, in which an object with a single key stands for a type
 * that JSON lacks: {"$bytes": "00ff"}, {"$timestamp": 1700000000} or {"$decimal": "19.99"}. A table
 * that looks like one of those is wrapped in {"$table": ...}. No state.
 */
#ifndef CORE_FIELD_JSON_H
#define CORE_FIELD_JSON_H

#include "core/field.h"

#include <warren/error.h>

#define FAULT_LARGE_HEADER "a header's value is over the limit of 65536 bytes"

/* Zero it first, and free its arena afterwards. */
struct field_parser {
    struct arena arena; /* Holds the items of the field. Its text is borrowed from the JSON. */
    size_t size;        /* A lower bound on the encoded size so far. */
    warren_error_kind fault_kind;
    const char *fault; /* Static text. */
};

/* Fills in the kind and value of a header. On failure, the parser has the fault. */
bool field_from_json(struct field_parser *parser, json_t *value, struct field *field);

/* Returns a new value, or NULL if out of memory. Text that is not UTF-8 is given as bytes. */
json_t *field_to_typed_json(const struct field *field);

#endif
