/* The rule by which a headers exchange matches a binding to a message. No state. */
#ifndef TRANSPORT_MEMORY_HEADER_MATCH_H
#define TRANSPORT_MEMORY_HEADER_MATCH_H

#include "core/field.h"

#include <warren/error.h>

/* Refuses a binding whose x-match is invalid. `arguments` may be NULL in both. */
bool mem_headers_check_binding(const json_t *arguments, warren_error *error);
bool mem_headers_match(json_t *arguments, const struct field *headers);

#endif
