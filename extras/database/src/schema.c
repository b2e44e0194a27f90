/* Keeps the version of each table in warren_schema. On the thread that opens the database. */
#include "schema.h"

#include "errors.h"
#include "inbox.h"
#include "outbox_table.h"
#include "schedule_table.h"
#include "sql.h"
#include "workflow_table.h"

#include <inttypes.h>

static const struct table schema_table = {
    "warren_schema",
    1,
    {"CREATE TABLE warren_schema (name TEXT NOT NULL PRIMARY KEY, version INTEGER NOT NULL)"},
};

static const struct table *const tables[] = {
    &schema_table, &outbox_table, &inbox_table, &schedule_table, &workflow_table,
};

static bool find_table(struct sql_connection *connection, const struct table *table, bool *exists,
                       warren_error *error) {
    static const struct sql_statement count_tables = {
        "SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name = $1",
        "SELECT count(*) FROM pg_catalog.pg_class "
        "WHERE relname = $1::name AND pg_catalog.pg_table_is_visible(oid)",
    };
    const struct sql_value name[] = {sql_text(table->name)};
    int64_t count = 0;
    const bool is_read =
        sql_run(connection,
                &(struct sql_query){SQL_WITH(count_tables, name), sql_read_integer, &count}, error);
    *exists = count > 0;
    return is_read;
}

static bool check_version(struct sql_connection *connection, const struct table *table,
                          warren_error *error) {
    static const struct sql_statement select = {
        "SELECT version FROM warren_schema WHERE name = $1"};
    const struct sql_value name[] = {sql_text(table->name)};
    int64_t version = 0;
    if (!sql_run(connection,
                 &(struct sql_query){SQL_WITH(select, name), sql_read_integer, &version}, error))
        return false;
    if (!version)
        return fail(error, CONFLICT,
                    "the table %s is not Warren's: warren_schema has no version for it",
                    table->name);
    return version == table->version ||
           fail(error, CONFLICT,
                "the table %s has version %" PRId64 ", and this release of Warren knows only %d",
                table->name, version, table->version);
}

static bool create(struct sql_connection *connection, const struct table *table,
                   warren_error *error) {
    static const struct sql_statement insert = {
        "INSERT INTO warren_schema (name, version) VALUES ($1, $2) "
        "ON CONFLICT (name) DO UPDATE SET version = excluded.version"};
    const struct sql_value row[] = {sql_text(table->name), sql_integer(table->version)};
    return connection->driver->run_script(connection, &table->creation, error) &&
           sql_run(connection, &(struct sql_query){SQL_WITH(insert, row)}, error);
}

/* `is_complete` is NULL to create what is missing. Otherwise this stops at the first such table. */
static bool check_tables(struct sql_connection *connection, bool *is_complete,
                         warren_error *error) {
    for (size_t i = 0; i < LENGTH_OF(tables); i++) {
        bool exists = false;
        if (!find_table(connection, tables[i], &exists, error))
            return false;
        if (!exists && is_complete)
            return true;
        if (!(exists ? check_version : create)(connection, tables[i], error))
            return false;
    }
    if (is_complete)
        *is_complete = true;
    return true;
}

bool schema_prepare(struct sql_connection *connection, warren_error *error) {
    /* Workers that start together take turns. The number is "warren" in ASCII. */
    static const struct sql_statement begin = {
        "BEGIN IMMEDIATE",
        "BEGIN ISOLATION LEVEL READ COMMITTED; "
        "SELECT pg_catalog.pg_advisory_xact_lock(131260415632750)",
    };
    static const struct sql_statement commit = {"COMMIT"};
    const struct sql_driver *driver = connection->driver;
    bool is_complete = false;
    if (!check_tables(connection, &is_complete, error))
        return false;
    if (is_complete)
        return true;
    if (driver->run_script(connection, &begin, error) && check_tables(connection, NULL, error) &&
        driver->run_script(connection, &commit, error))
        return true;
    driver->roll_back(connection);
    return false;
}
