/* Converts between AMQP field tables and Warren's struct field. No state. */
#ifndef TRANSPORT_AMQP_TABLE_H
#define TRANSPORT_AMQP_TABLE_H

#include "core/field.h"
#include "transport/amqp/codec.h"

enum table_status { TABLE_READ, TABLE_TOO_DEEP, TABLE_MALFORMED, TABLE_NO_MEMORY };

/* Decodes a table into fields allocated in `arena`. `entries` is the bytes after its length. */
enum table_status table_read(struct cursor entries, struct arena *arena, struct field **fields);

/* The encoded size of a table of these fields, with its length. */
size_t table_size(const struct field *fields);

/* Writes that many bytes, and returns the position after them. */
uint8_t *table_write(uint8_t *at, const struct field *fields);

/* For arguments that passed command_check_arguments. The table is allocated in `pool`, borrows
 * their text, and has space for one more entry. False if out of memory. */
bool table_from_json(json_t *object, amqp_pool_t *pool, amqp_table_t *table);

amqp_field_value_t table_text(const char *text);
amqp_field_value_t table_integer(int64_t integer);

#endif
