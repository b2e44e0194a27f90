/* The proto3 JSON mapping. Each function fails by recording the cause in the walk. Those that write
 * return a new value, and need a message that prepare_message has checked. */
#ifndef PROTOBUF_JSON_H
#define PROTOBUF_JSON_H

#include "walk.h"

/* From here on, a double that is whole may be a rounded integer. */
#define LEAST_INEXACT_INTEGER 0x1p53

/* ---- json_read.c and json_write.c ---- */

/* Fills in an empty `message`, and ignores members that its type does not have. Call build_finish
 * afterwards. */
bool json_read_message(struct walk *walk, message_type *type, void *message, json_t *json);
json_t *json_write_message(struct walk *walk, message_type *type, const void *message);

/* ---- json_scalar.c: one value that is not a message ---- */

bool json_read_scalar(struct walk *walk, struct typed_field field, void *value, const json_t *json);
bool json_read_key(struct walk *walk, struct typed_field field, void *value, const char *key);
json_t *json_write_scalar(struct walk *walk, struct typed_field field, const void *value);

/* Whether the field is the enum google.protobuf.NullValue. */
bool json_is_null_value(struct typed_field field);

/* Returns the string, or NULL for any other value, even a number that jansson holds as a string. */
const char *json_text_of(const json_t *json);

/* Fails with "must be EXPECTED, not ...". */
bool json_refuse(struct walk *walk, const char *expected, const json_t *json);

/* Returns `json`. If that is NULL, it records a lack of memory. */
json_t *json_checked(struct walk *walk, json_t *json);

/* ---- json_time.c and json_field_mask.c: the well-known types that are strings ---- */

bool json_read_timestamp(struct walk *walk, message_type *type, void *message, const json_t *json);
bool json_read_duration(struct walk *walk, message_type *type, void *message, const json_t *json);
bool json_read_field_mask(struct walk *walk, message_type *type, void *message, const json_t *json);
json_t *json_write_timestamp(struct walk *walk, message_type *type, const void *message);
json_t *json_write_duration(struct walk *walk, message_type *type, const void *message);
json_t *json_write_field_mask(struct walk *walk, message_type *type, const void *message);

/* ---- json_any.c ---- */

bool json_read_any(struct walk *walk, message_type *type, void *message, json_t *json);
json_t *json_write_any(struct walk *walk, message_type *type, const void *message);

#endif
