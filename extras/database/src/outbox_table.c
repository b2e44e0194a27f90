/* The statements on warren_outbox. No state. */
#include "outbox_table.h"

#include "sql.h"

#define OUTBOX_TABLE(id, new_message_id, now, body, bytes)                                         \
    "CREATE TABLE warren_outbox ("                                                                 \
    "id " id ", "                                                                                  \
    "kind TEXT NOT NULL DEFAULT '" KIND_PUBLISH "', "                                              \
    "topic TEXT NOT NULL, "                                                                        \
    "body " body ", "                                                                              \
    "body_bytes " bytes ", "                                                                       \
    "content_type TEXT, "                                                                          \
    "message_id TEXT NOT NULL DEFAULT (" new_message_id ") CHECK (message_id <> ''), "             \
    "properties TEXT, "                                                                            \
    "headers TEXT, "                                                                               \
    "destination TEXT, "                                                                           \
    "dialect TEXT, "                                                                               \
    "sub_type TEXT, "                                                                              \
    "origin TEXT, "                                                                                \
    "origin_type TEXT, "                                                                           \
    "space TEXT, "                                                                                 \
    "deliver_at BIGINT, "                                                                          \
    "created_at BIGINT NOT NULL DEFAULT (" now "), "                                               \
    "error TEXT); "                                                                                \
    "CREATE INDEX warren_outbox_waiting ON warren_outbox (id) WHERE error IS NULL; "

/* AUTOINCREMENT never gives an id twice, so a relay cannot delete a new row for an old one. The
 * table is often empty, so PostgreSQL must vacuum it by the number of dead rows, not their share.
 */
const struct table outbox_table = {
    "warren_outbox",
    1,
    {
        OUTBOX_TABLE("INTEGER PRIMARY KEY AUTOINCREMENT", "lower(hex(randomblob(16)))",
                     "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)", "TEXT", "BLOB"),
        OUTBOX_TABLE("BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "gen_random_uuid()::text",
                     "(extract(epoch FROM clock_timestamp()) * 1000)::bigint", "TEXT", "BYTEA") //
        "ALTER TABLE warren_outbox SET (autovacuum_vacuum_scale_factor = 0, "
        "autovacuum_vacuum_threshold = 10000); "
        "CREATE OR REPLACE FUNCTION warren_outbox_notify() RETURNS trigger LANGUAGE plpgsql AS "
        "$$BEGIN PERFORM pg_catalog.pg_notify('warren_outbox', ''); RETURN NULL; END$$; "
        "CREATE TRIGGER warren_outbox_notify AFTER INSERT OR UPDATE OF error ON warren_outbox "
        "FOR EACH STATEMENT EXECUTE FUNCTION warren_outbox_notify()",
    },
};

/* In the order of enum outbox_column. */
#define COLUMNS                                                                                    \
    "kind, destination, dialect, topic, sub_type, origin, origin_type, message_id, content_type, " \
    "space, properties, headers, deliver_at, created_at, body, body_bytes"

const char *const outbox_short_column_names[SHORT_COLUMN_COUNT] = {
    "kind",   "destination", "dialect",    "topic",        "sub_type",
    "origin", "origin_type", "message_id", "content_type", "space",
};

bool outbox_insert(struct sql_connection *connection, const struct sql_value row[COLUMN_ID],
                   warren_error *error) {
    static const struct sql_statement insert = {
        "INSERT INTO warren_outbox (" COLUMNS ") "
        "VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)"};
    return sql_run(connection, &(struct sql_query){&insert, row, COLUMN_ID}, error);
}

/* PostgreSQL commits out of the order of ids, so this always starts at the lowest id that is there,
 * and never at the last one sent. libpq reads a whole result, so the query bounds its bytes. */
bool outbox_read(struct sql_connection *connection, size_t most_rows, size_t most_bytes,
                 sql_row_callback *on_row, void *state, warren_error *error) {
    static const struct sql_statement select = {
        "SELECT " COLUMNS ", id FROM warren_outbox WHERE error IS NULL ORDER BY id LIMIT $1",
        "SELECT " COLUMNS ", id FROM ("
        "SELECT *, sum(size) OVER (ORDER BY id ROWS UNBOUNDED PRECEDING) - size AS before FROM ("
        "SELECT *, coalesce(octet_length(body), 0)::bigint + coalesce(octet_length(body_bytes), 0) "
        "+ coalesce(octet_length(headers), 0) AS size "
        "FROM warren_outbox WHERE error IS NULL ORDER BY id LIMIT $1) AS first) AS sized "
        "WHERE before < $2 ORDER BY id",
    };
    const struct sql_value limits[] = {sql_integer((int64_t)most_rows),
                                       sql_integer((int64_t)most_bytes)};
    return sql_run(connection, &(struct sql_query){SQL_WITH(select, limits), on_row, state}, error);
}

bool outbox_delete(struct sql_connection *connection, const char *ids, warren_error *error) {
    static const struct sql_statement delete = {
        "DELETE FROM warren_outbox WHERE id IN (SELECT value FROM json_each($1))",
        "DELETE FROM warren_outbox WHERE id = ANY (translate($1, '[]', '{}')::bigint[])",
    };
    const struct sql_value list[] = {sql_text(ids)};
    return sql_run(connection, &(struct sql_query){SQL_WITH(delete, list)}, error);
}

bool outbox_set_aside(struct sql_connection *connection, int64_t id, const char *reason,
                      warren_error *error) {
    static const struct sql_statement update = {
        "UPDATE warren_outbox SET error = $2 WHERE id = $1"};
    char text[WARREN_ERROR_MESSAGE_SIZE];
    sql_copy_text(text, sizeof text, reason);
    const struct sql_value row[] = {sql_integer(id), sql_text(text)};
    return sql_run(connection, &(struct sql_query){SQL_WITH(update, row)}, error);
}

bool outbox_count(struct sql_connection *connection, sql_row_callback *on_row, void *state,
                  warren_error *error) {
    static const struct sql_statement count = {
        "SELECT count(*) - count(error), count(error), "
        "min(CASE WHEN error IS NULL THEN created_at END) FROM warren_outbox"};
    return sql_run(connection, &(struct sql_query){&count, .on_row = on_row, .state = state},
                   error);
}
