/* Restocks in a SQLite transaction, whose event leaves if and only if it commits. */
#include <stdio.h>
#include <warren/sqlite.h>

static void restock(warren_request *request, void *connection) {
    const json_int_t count = warren_param_integer(request, "count");
    sqlite3_stmt *insert = NULL;
    sqlite3_prepare_v2(connection, "INSERT INTO deliveries VALUES (?)", -1, &insert, NULL);
    sqlite3_bind_int64(insert, 1, count);
    if (sqlite3_step(insert) == SQLITE_DONE) {
        warren_outbox_emit_json(warren_database_current(), "stock.added", json_integer(count), NULL,
                                NULL); /* If this fails, so does the transaction. */
        warren_reply(request, NULL);
    } else { /* A failure rolls back. */
        warren_reply_failure(request, 500, NULL, NULL, "%s", sqlite3_errmsg(connection));
    }
    sqlite3_finalize(insert);
}

static const warren_operation operations[] = {
    {.name = "restock", .params = "count:integer", .handler = restock, .transactional = true},
    {0},
};

int main(int argc, char **argv) {
    sqlite3 *connection = NULL;
    sqlite3_open(argc > 1 ? argv[1] : "stock.db", &connection);
    sqlite3_exec(connection, "CREATE TABLE IF NOT EXISTS deliveries (count)", NULL, NULL, NULL);

    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "depot", NULL, &error);
    warren_subscriber *events = warren_event_subscriber_open(
        process, &(warren_event_filter){.type = "stock"}, NULL, NULL, &error);
    warren_rpc_client *depot = NULL;
    if (warren_sqlite_open(process, connection, NULL, &error) &&
        warren_rpc_server_open(process, "depot", operations,
                               &(warren_rpc_server_options){.state = connection}, &error) &&
        warren_process_start(process, &error))
        depot = warren_rpc_client_open(process, "depot", NULL, &error);

    json_t *done = warren_call_json(depot, "restock", json_pack("{si}", "count", 10), NULL, &error);
    warren_delivery *event = done ? warren_pull(events, 20000, &error) : NULL;
    if (event) {
        printf("%s: %lld\n", warren_event_type(event),
               json_integer_value(warren_delivery_json(event)));
        warren_ack(event);
    } else {
        fprintf(stderr, "outbox: %s\n", error.message);
    }
    json_decref(done);
    warren_node_close(node);
    sqlite3_close(connection);
    return error.kind != WARREN_OK;
}
