/* A program of the bank, written as a user would write it. It runs until SIGTERM. Main thread.
 *
 *   bank-worker transfers ADDRESS   makes the transfers that come as messages or as calls
 *   bank-worker events ADDRESS      counts their events
 */
#include "names.h"
#include "statements.h"

#include <stdio.h>
#include <string.h>
#include <warren/outbox.h>
#include <warren/warren.h>

enum { RECONNECT_MIN_MS = 10, RECONNECT_MAX_MS = 200 };

static int64_t member(const json_t *object, const char *name) {
    return json_integer_value(json_object_get(object, name));
}

/* The event comes before the credit, so that a refusal has both a debit and an event to undo. */
static bool make_transfer(const json_t *transfer, bool is_redelivered, int64_t *balance,
                          warren_error *error) {
    const int64_t amount = member(transfer, "amount");
    const int64_t debit[MOST_PARAMETERS] = {member(transfer, "from"), amount, is_redelivered};
    const int64_t credit[MOST_PARAMETERS] = {member(transfer, "to"), amount};
    return statement_run(DEBIT, debit, balance, error) &&
           warren_outbox_emit_json(warren_database_current(), TRANSFER_EVENT,
                                   json_integer(member(transfer, "number")), NULL, error) &&
           statement_run(CREDIT, credit, NULL, error);
}

static void on_message(warren_delivery *delivery, void *state) {
    warren_error error = {0};
    if (!make_transfer(warren_delivery_json(delivery), warren_delivery_is_redelivered(delivery),
                       NULL, &error))
        warren_retry(delivery, "%s", error.message);
}

/* A second run would reply with another balance. */
static void on_call(warren_request *request, void *state) {
    warren_error error = {0};
    int64_t balance = 0;
    if (make_transfer(warren_request_json(request), warren_request_is_redelivered(request),
                      &balance, &error))
        warren_reply_json(request, json_integer(balance));
    else
        warren_reply_error(request, &error);
}

static void on_event(warren_delivery *event, void *state) {
    const int64_t parameters[MOST_PARAMETERS] = {json_integer_value(warren_delivery_json(event)),
                                                 warren_delivery_is_redelivered(event)};
    warren_error error = {0};
    if (!statement_run(COUNT_EVENT, parameters, NULL, &error))
        warren_retry(event, "%s", error.message);
}

static bool take_transfers(warren_process *process, warren_error *error) {
    static const warren_operation operations[] = {
        {.name = TRANSFER_OPERATION,
         .params = "number:integer from:integer to:integer amount:integer",
         .handler = on_call,
         .transactional = true},
        {0},
    };
    const warren_subscriber_options options = {.queue_name = TRANSFERS_QUEUE,
                                               .transactional = true};
    return warren_subscriber_open(process, TRANSFER_TOPIC, on_message, &options, error) &&
           warren_rpc_server_open(process, BANK_SERVICE, operations, NULL, error);
}

static bool take_events(warren_process *process, warren_error *error) {
    const warren_event_filter filter = {.type = TRANSFER_EVENT};
    const warren_subscriber_options options = {.queue_name = EVENTS_QUEUE, .transactional = true};
    return warren_event_subscriber_open(process, &filter, on_event, &options, error) != NULL;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("Usage: bank-worker transfers|events ADDRESS\n", stderr);
        return 2;
    }
    const bool makes_transfers = strcmp(argv[1], "transfers") == 0;
    const warren_node_options options = {.reconnect_min_ms = RECONNECT_MIN_MS,
                                         .reconnect_max_ms = RECONNECT_MAX_MS};
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, &options, &error);
    warren_process *process = warren_process_open(node, argv[1], NULL, &error);
    if (warren_process_stop_on_signals(process, &error) &&
        statements_open(process, argv[2], makes_transfers, &error) &&
        (makes_transfers ? take_transfers : take_events)(process, &error)) {
        fputs("ready\n", stderr);
        warren_process_run(process, &error);
    }
    if (error.kind != WARREN_OK)
        fprintf(stderr, "bank-worker: %s\n", error.message);
    warren_node_close(node);
    statements_close();
    return error.kind != WARREN_OK;
}
