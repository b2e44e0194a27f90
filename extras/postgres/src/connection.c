/* Runs statements on PostgreSQL, and classifies its errors. It prepares none under a name, which a
 * connection pooler would lose. */
#include "connection.h"

#include "errors.h"

#include <ctype.h>
#include <endian.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* From pg_type, in which they never change. */
enum { TYPE_BOOL = 16, TYPE_BYTEA = 17, TYPE_INT8 = 20, TYPE_INT4 = 23, TYPE_TEXT = 25 };

enum { BINARY_FORMAT = 1, DECIMAL = 10 };

/* ---- Errors ---- */

/* A statement or a transaction that ran out of time (57014, 25P03) may do so every time, so that is
 * no reason to wait. */
static enum failure classify(const char *sqlstate) {
    static const struct {
        const char *prefix;
        enum failure failure;
    } classes[] = {
        {"08P01", DATABASE_REFUSED}, /* A statement with the wrong number of parameters. */
        {"08", DATABASE_AWAY},       /* The connection. */
        {"25006", DATABASE_AWAY},    /* Read-only, as a standby is after a failover. */
        {"40001", DATABASE_BUSY},    /* A serialisation failure. */
        {"40P01", DATABASE_BUSY},    /* A deadlock. */
        {"53400", DATABASE_REFUSED}, /* A limit of the configuration, such as temp_file_limit. */
        {"53", DATABASE_FULL},       /* Disk, memory or connections. */
        {"55P03", DATABASE_BUSY},    /* A lock timeout. */
        {"57P", DATABASE_AWAY},      /* It is shutting down or starting. */
        {"58", DATABASE_AWAY},       /* An I/O error. */
    };
    for (size_t i = 0; i < sizeof classes / sizeof *classes; i++)
        if (strncmp(sqlstate, classes[i].prefix, strlen(classes[i].prefix)) == 0)
            return classes[i].failure;
    return DATABASE_REFUSED;
}

bool postgres_fail(struct postgres_connection *connection, const PGresult *result,
                   warren_error *error) {
    const char *sqlstate = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *text = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    text = text ? text : PQerrorMessage(connection->handle);
    enum failure failure = sqlstate ? classify(sqlstate) : DATABASE_REFUSED;
    if (!sqlstate && PQstatus(connection->handle) != CONNECTION_OK)
        failure = DATABASE_AWAY;
    connection->must_reset |= failure == DATABASE_AWAY;
    return fail(error, failure, "%.*s", (int)strcspn(text, "\n"), text);
}

/* ---- Results ---- */

static struct sql_value read_column(const PGresult *result, int row, int column) {
    const char *data = PQgetvalue(result, row, column);
    const Oid type = PQftype(result, column);
    uint64_t wide = 0;
    uint32_t narrow = 0;
    if (PQgetisnull(result, row, column))
        return (struct sql_value){0};
    switch (type) {
    case TYPE_BOOL:
        return (struct sql_value){SQL_INTEGER, *data != 0};
    case TYPE_INT4:
        memcpy(&narrow, data, sizeof narrow);
        return (struct sql_value){SQL_INTEGER, (int32_t)be32toh(narrow)};
    case TYPE_INT8:
        memcpy(&wide, data, sizeof wide);
        return (struct sql_value){SQL_INTEGER, (int64_t)be64toh(wide)};
    default:
        return (struct sql_value){type == TYPE_BYTEA ? SQL_BYTES : SQL_TEXT, 0, data,
                                  (size_t)PQgetlength(result, row, column)};
    }
}

static void read_result(PGresult *result, const struct sql_query *query) {
    if (query->changes)
        *query->changes = strtoll(PQcmdTuples(result), NULL, DECIMAL);
    for (int row = 0; query->on_row && row < PQntuples(result); row++) {
        struct sql_value columns[SQL_MOST_VALUES] = {0};
        for (int i = 0; i < PQnfields(result) && i < SQL_MOST_VALUES; i++)
            columns[i] = read_column(result, row, i);
        if (!query->on_row(columns, query->state))
            return;
    }
}

/* After a command was sent. The first error is the cause of any others. */
static bool read_results(struct postgres_connection *connection, const struct sql_query *query,
                         warren_error *error) {
    bool is_done = true;
    while (!connection->await_result ||
           connection->await_result(connection, is_done ? error : NULL)) {
        PGresult *result = PQgetResult(connection->handle);
        if (!result)
            return is_done;
        if (PQresultStatus(result) == PGRES_FATAL_ERROR)
            is_done = postgres_fail(connection, result, is_done ? error : NULL);
        else
            read_result(result, query);
        PQclear(result);
    }
    return false;
}

/* ---- Statements ---- */

static const char *text_of(const struct sql_statement *statement) {
    return statement->postgres ? statement->postgres : statement->sqlite;
}

/* The server takes text to be in the connection's encoding. */
static bool check_parameter(const PGconn *handle, const struct sql_value *value,
                            warren_error *error) {
    const char *encoding = PQparameterStatus(handle, "client_encoding");
    if (value->size > INT_MAX)
        return fail(error, TOO_LARGE, "a value has %zu bytes", value->size);
    if (value->kind != SQL_TEXT || !encoding || strcmp(encoding, "UTF8") == 0 ||
        strcmp(encoding, "SQL_ASCII") == 0)
        return true;
    for (size_t i = 0; i < value->size; i++)
        if (!isascii(value->data[i]))
            return fail(error, INVALID_ARGUMENT,
                        "\"%s\" is not ASCII, so it needs the client_encoding UTF8, not %s",
                        value->data, encoding);
    return true;
}

bool postgres_run(struct sql_connection *base, const struct sql_query *query, warren_error *error) {
    static const Oid types_by_kind[] = {
        [SQL_INTEGER] = TYPE_INT8, [SQL_TEXT] = TYPE_TEXT, [SQL_BYTES] = TYPE_BYTEA};
    struct postgres_connection *connection = postgres_of(base);
    Oid types[SQL_MOST_VALUES];
    const char *values[SQL_MOST_VALUES];
    int sizes[SQL_MOST_VALUES];
    int formats[SQL_MOST_VALUES];
    uint64_t integers[SQL_MOST_VALUES];
    for (size_t i = 0; i < query->parameter_count; i++) {
        const struct sql_value *value = &query->parameters[i];
        if (!check_parameter(connection->handle, value, error))
            return false;
        integers[i] = htobe64((uint64_t)value->integer);
        types[i] = types_by_kind[value->kind];
        values[i] = value->kind == SQL_INTEGER ? (const char *)&integers[i] : value->data;
        sizes[i] = (int)(value->kind == SQL_INTEGER ? sizeof *integers : value->size);
        formats[i] = BINARY_FORMAT;
    }
    return PQsendQueryParams(connection->handle, text_of(query->statement),
                             (int)query->parameter_count, types, values, sizes, formats,
                             BINARY_FORMAT)
               ? read_results(connection, query, error)
               : postgres_fail(connection, NULL, error);
}

bool postgres_run_script(struct sql_connection *base, const struct sql_statement *script,
                         warren_error *error) {
    struct postgres_connection *connection = postgres_of(base);
    return PQsendQuery(connection->handle, text_of(script))
               ? read_results(connection, &(struct sql_query){0}, error)
               : postgres_fail(connection, NULL, error);
}

/* A connection that is stuck in a command cannot roll back. Its reset does. */
void postgres_roll_back(struct sql_connection *connection) {
    static const struct sql_statement roll_back = {"ROLLBACK"};
    if (PQtransactionStatus(postgres_of(connection)->handle) != PQTRANS_IDLE &&
        !postgres_run_script(connection, &roll_back, NULL))
        postgres_of(connection)->must_reset = true;
}

/* ---- Connecting again ---- */

bool postgres_restore_search_path(struct postgres_connection *connection, warren_error *error) {
    static const struct sql_statement restore = {
        "SELECT pg_catalog.set_config('search_path', $1, false) "
        "WHERE pg_catalog.current_setting('search_path') <> $1"};
    const struct sql_value path = {SQL_TEXT, 0, connection->search_path,
                                   strlen(connection->search_path)};
    return postgres_run(&connection->base, &(struct sql_query){&restore, &path, 1}, error);
}

bool postgres_reset(struct postgres_connection *connection, warren_error *error) {
    PQreset(connection->handle);
    const bool is_reset = PQstatus(connection->handle) == CONNECTION_OK
                              ? postgres_restore_search_path(connection, error)
                              : postgres_fail(connection, NULL, error);
    connection->must_reset = !is_reset;
    return is_reset;
}
