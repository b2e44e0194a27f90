/* Checks a row's columns, and makes its message. No state. */
#include "outbox_row.h"

#include "clock.h"
#include "errors.h"
#include "sql.h"
#include "stored_message.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistr.h>

enum { YEAR_2001_IN_SECONDS = 1000000000 };

static bool check_columns(const struct sql_value *columns, warren_error *error) {
    for (size_t i = 0; i < SHORT_COLUMN_COUNT; i++) {
        const struct sql_value *column = &columns[i];
        if (column->size > WARREN_NAME_MAX)
            return fail(error, TOO_LARGE, "the column %s has %zu bytes; the limit is %d",
                        outbox_short_column_names[i], column->size, WARREN_NAME_MAX);
        if (column->size && memchr(column->data, '\0', column->size))
            return fail(error, INVALID_ARGUMENT, "the column %s has a zero byte",
                        outbox_short_column_names[i]);
    }
    if (columns[COLUMN_DELIVER_AT].kind != SQL_NULL &&
        columns[COLUMN_DELIVER_AT].kind != SQL_INTEGER)
        return fail(error, INVALID_ARGUMENT,
                    "the column deliver_at is not a whole number of milliseconds since the epoch");
    if (columns[COLUMN_DELIVER_AT].integer >= YEAR_2001_IN_SECONDS &&
        columns[COLUMN_DELIVER_AT].integer < 10 * (int64_t)YEAR_2001_IN_SECONDS)
        return fail(error, INVALID_ARGUMENT,
                    "the column deliver_at is in seconds, not milliseconds");
    return columns[COLUMN_BODY].kind == SQL_NULL || columns[COLUMN_BODY_BYTES].kind == SQL_NULL ||
           fail(error, INVALID_ARGUMENT, "the row has both body and body_bytes");
}

static const char *guess_content_type(warren_message *message) {
    const size_t size = warren_message_size(message);
    if (!size)
        return NULL;
    if (warren_message_json(message, NULL))
        return "application/json";
    return u8_check(warren_message_data(message), size) ? "application/octet-stream" : "text/plain";
}

/* The result is an exact copy, so that the relay's process adds no actor or sender of its own. */
static warren_message *make_message(const struct outbox_row *row, const struct sql_value *columns,
                                    warren_error *error) {
    const struct sql_value *body =
        &columns[columns[COLUMN_BODY].kind == SQL_NULL ? COLUMN_BODY_BYTES : COLUMN_BODY];
    warren_message *message = warren_message_from_bytes(body->data, body->size, NULL);
    const char *content_type = row->text[COLUMN_CONTENT_TYPE] ? row->text[COLUMN_CONTENT_TYPE]
                                                              : guess_content_type(message);
    if (content_type && *content_type)
        warren_message_set_property(message, WARREN_PROPERTY_CONTENT_TYPE, content_type);
    warren_message_set_property(message, WARREN_PROPERTY_MESSAGE_ID, row->text[COLUMN_MESSAGE_ID]);
    /* An event has the time of its row, so that every copy has the same. */
    if (row->text[COLUMN_KIND] && strcmp(row->text[COLUMN_KIND], KIND_EMIT) == 0)
        warren_message_set_property_integer(message, WARREN_PROPERTY_TIMESTAMP,
                                            columns[COLUMN_CREATED_AT].integer / MS_PER_SECOND);
    warren_message *exact =
        stored_metadata_read(message, &columns[COLUMN_PROPERTIES], &columns[COLUMN_HEADERS], error)
            ? warren_message_copy(message)
            : warren_message_from_error(error);
    warren_message_release(message);
    return exact;
}

struct outbox_row *outbox_row_new(const struct sql_value *columns) {
    size_t size = 0;
    for (size_t i = 0; i < SHORT_COLUMN_COUNT; i++)
        size += MIN(columns[i].size, WARREN_NAME_MAX) + 1;
    struct outbox_row *row = calloc(1, sizeof *row + size);
    if (!row)
        return NULL;
    char *next = row->storage;
    for (size_t i = 0; i < SHORT_COLUMN_COUNT; i++) {
        const size_t length = MIN(columns[i].size, WARREN_NAME_MAX);
        row->text[i] = columns[i].data ? memcpy(next, columns[i].data, length) : NULL;
        next += length + 1;
    }
    row->id = columns[COLUMN_ID].integer;
    row->deliver_at_ms = columns[COLUMN_DELIVER_AT].integer;
    warren_error fault;
    row->message = check_columns(columns, &fault) ? make_message(row, columns, &fault)
                                                  : warren_message_from_error(&fault);
    return row;
}

void outbox_row_free(struct outbox_row *row) {
    warren_message_release(row->message);
    warren_future_release(row->outcome);
    free(row->reason);
    free(row);
}
