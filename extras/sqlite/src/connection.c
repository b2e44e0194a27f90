/* Runs statements and transactions on SQLite, and classifies its errors. */
#include "connection.h"

#include "errors.h"

#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

struct prepared {
    const struct sql_statement *statement;
    sqlite3_stmt *compiled;
    UT_hash_handle hh;
};

static enum failure classify(int code) {
    switch (code & UINT8_MAX) { /* Less the part that extends it. */
    case SQLITE_BUSY:
        return DATABASE_BUSY;
    case SQLITE_FULL:
        return DATABASE_FULL;
    case SQLITE_CANTOPEN:
    case SQLITE_CORRUPT:
    case SQLITE_IOERR:
    case SQLITE_NOMEM:
    case SQLITE_PROTOCOL:
    case SQLITE_READONLY:
        return DATABASE_AWAY;
    default:
        return DATABASE_REFUSED;
    }
}

bool sqlite_fail(sqlite3 *handle, warren_error *error) {
    return fail(error, classify(sqlite3_errcode(handle)), "%s", sqlite3_errmsg(handle));
}

/* ---- Statements ---- */

static sqlite3_stmt *prepare(struct sqlite_connection *connection,
                             const struct sql_statement *statement, warren_error *error) {
    struct prepared *prepared = NULL;
    HASH_FIND_PTR(connection->prepared, &statement, prepared);
    if (prepared)
        return prepared->compiled;
    sqlite3_stmt *compiled = NULL;
    if (sqlite3_prepare_v3(connection->handle, statement->sqlite, -1, SQLITE_PREPARE_PERSISTENT,
                           &compiled, NULL) != SQLITE_OK) {
        sqlite_fail(connection->handle, error);
        return NULL;
    }
    prepared = malloc(sizeof *prepared);
    if (prepared) {
        *prepared = (struct prepared){statement, compiled};
        HASH_ADD_PTR(connection->prepared, statement, prepared);
    }
    if (prepared && prepared->hh.tbl)
        return compiled;
    free(prepared);
    sqlite3_finalize(compiled);
    fail_no_memory(error);
    return NULL;
}

void sqlite_forget_statements(struct sqlite_connection *connection) {
    struct prepared *prepared = connection->prepared;
    HASH_CLEAR(hh, connection->prepared);
    while (prepared) {
        struct prepared *next = prepared->hh.next;
        sqlite3_finalize(prepared->compiled);
        free(prepared);
        prepared = next;
    }
}

static int bind_value(sqlite3_stmt *compiled, int index, const struct sql_value *value) {
    switch (value->kind) {
    case SQL_INTEGER:
        return sqlite3_bind_int64(compiled, index, value->integer);
    case SQL_TEXT:
        return sqlite3_bind_text64(compiled, index, value->data, value->size, SQLITE_STATIC,
                                   SQLITE_UTF8);
    case SQL_BYTES:
        return sqlite3_bind_blob64(compiled, index, value->data, value->size, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(compiled, index);
    }
}

/* To SQLite, $2 is a name. It numbers the names in the order that they first appear. */
static int bind_all(sqlite3_stmt *compiled, const struct sql_query *query) {
    enum { DECIMAL = 10 };
    int status = SQLITE_OK;
    for (int i = sqlite3_bind_parameter_count(compiled); i > 0 && status == SQLITE_OK; i--) {
        const size_t number = strtoul(sqlite3_bind_parameter_name(compiled, i) + 1, NULL, DECIMAL);
        status = number && number <= query->parameter_count
                     ? bind_value(compiled, i, &query->parameters[number - 1])
                     : SQLITE_RANGE;
    }
    return status;
}

static struct sql_value read_column(sqlite3_stmt *compiled, int index) {
    const int type = sqlite3_column_type(compiled, index);
    if (type == SQLITE_NULL)
        return (struct sql_value){0};
    if (type == SQLITE_INTEGER)
        return (struct sql_value){SQL_INTEGER, sqlite3_column_int64(compiled, index)};
    const void *data = type == SQLITE_BLOB ? sqlite3_column_blob(compiled, index)
                                           : sqlite3_column_text(compiled, index);
    return (struct sql_value){
        .kind = type == SQLITE_BLOB ? SQL_BYTES : SQL_TEXT,
        .data = data ? data : "",
        .size = data ? (size_t)sqlite3_column_bytes(compiled, index) : 0,
    };
}

static int step_all(sqlite3_stmt *compiled, const struct sql_query *query) {
    int status = SQLITE_OK;
    while ((status = sqlite3_step(compiled)) == SQLITE_ROW) {
        struct sql_value columns[SQL_MOST_VALUES] = {0};
        for (int i = 0; i < sqlite3_column_count(compiled) && i < SQL_MOST_VALUES; i++)
            columns[i] = read_column(compiled, i);
        /* A column that could not be read would pass for an empty one. */
        if (sqlite3_errcode(sqlite3_db_handle(compiled)) == SQLITE_NOMEM)
            return SQLITE_NOMEM;
        if (query->on_row && !query->on_row(columns, query->state))
            return SQLITE_DONE;
    }
    return status;
}

bool sqlite_run(struct sql_connection *connection, const struct sql_query *query,
                warren_error *error) {
    sqlite3 *handle = sqlite_of(connection)->handle;
    sqlite3_stmt *compiled = prepare(sqlite_of(connection), query->statement, error);
    if (!compiled)
        return false;
    const sqlite3_int64 applications_row = sqlite3_last_insert_rowid(handle);
    const bool is_done =
        (bind_all(compiled, query) == SQLITE_OK && step_all(compiled, query) == SQLITE_DONE) ||
        sqlite_fail(handle, error);
    const bool is_reset = sqlite3_reset(compiled) == SQLITE_OK || sqlite_fail(handle, error);
    sqlite3_clear_bindings(compiled);
    sqlite3_set_last_insert_rowid(handle, applications_row);
    if (is_done && query->changes)
        *query->changes = sqlite3_changes(handle);
    return is_done && is_reset;
}

bool sqlite_run_script(struct sql_connection *connection, const struct sql_statement *script,
                       warren_error *error) {
    sqlite3 *handle = sqlite_of(connection)->handle;
    return sqlite3_exec(handle, script->sqlite, NULL, NULL, NULL) == SQLITE_OK ||
           sqlite_fail(handle, error);
}

/* ---- Transactions ---- */

/* A statement that the application has left in mid-result would keep a write from committing, or
 * hold an old snapshot. One with no text is a blob's handle. */
static bool reset_statements(sqlite3 *handle, warren_error *error) {
    bool are_reset = true;
    for (sqlite3_stmt *each = NULL; (each = sqlite3_next_stmt(handle, each));)
        if (sqlite3_stmt_busy(each) && sqlite3_sql(each) && sqlite3_reset(each) != SQLITE_OK)
            are_reset = sqlite_fail(handle, error);
    return are_reset;
}

static int refuse_commit(void *unused) {
    return true;
}

/* It takes the write lock at once. A reader that asks for it later may be refused without a wait.
 *
 * Some errors make SQLite roll back by itself. The application's next statement would then commit
 * alone, and again in each later attempt. So only Warren may commit until the end. */
bool sqlite_begin(struct sql_connection *connection, warren_error *error) {
    static const struct sql_statement begin = {"BEGIN IMMEDIATE"};
    sqlite3 *handle = sqlite_of(connection)->handle;
    if (!sqlite3_get_autocommit(handle))
        return fail(error, DATABASE_BUSY, "the application has left a transaction open");
    if (!sqlite_run(connection, &(struct sql_query){&begin}, error)) {
        /* A statement that was never reset has an old snapshot, from which no write can start. */
        if (sqlite3_extended_errcode(handle) == SQLITE_BUSY_SNAPSHOT)
            reset_statements(handle, NULL);
        return false;
    }
    sqlite3_commit_hook(handle, refuse_commit, NULL);
    return true;
}

/* SQLite undoes a statement that fails, and may or may not roll its transaction back. */
bool sqlite_check(struct sql_connection *connection, warren_error *error) {
    sqlite3 *handle = sqlite_of(connection)->handle;
    if (classify(sqlite3_errcode(handle)) != DATABASE_REFUSED)
        return sqlite_fail(handle, error);
    return !sqlite3_get_autocommit(handle) ||
           fail(error, WRONG_STATE,
                "a COMMIT, a ROLLBACK or a failed statement of the application's has ended "
                "Warren's transaction");
}

bool sqlite_commit(struct sql_connection *connection, warren_error *error) {
    static const struct sql_statement commit = {"COMMIT"};
    sqlite3 *handle = sqlite_of(connection)->handle;
    if (!reset_statements(handle, error))
        return false;
    sqlite3_commit_hook(handle, NULL, NULL);
    return sqlite_run(connection, &(struct sql_query){&commit}, error);
}

void sqlite_roll_back(struct sql_connection *connection) {
    static const struct sql_statement roll_back = {"ROLLBACK"};
    sqlite3 *handle = sqlite_of(connection)->handle;
    reset_statements(handle, NULL);
    sqlite3_commit_hook(handle, NULL, NULL);
    if (!sqlite3_get_autocommit(handle))
        sqlite_run(connection, &(struct sql_query){&roll_back}, NULL);
}
