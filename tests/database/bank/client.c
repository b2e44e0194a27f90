/* Sends the transfers and checks the replies. The test's thread sends, and the control thread of
 * the client's process owns what comes back. */
#include "database/bank/client.h"

#include "core/text.h"
#include "database/bank/names.h"
#include "support/rig.h"

#include <stdatomic.h>
#include <stdlib.h>

enum {
    MOST_AMOUNT = 1000,
    TRANSFERS_PER_COPY = 20, /* For each of the two kinds of copy. */
    TRANSFERS_PER_REFUSAL = 100,
    LATE_COPY_DISTANCE = 150,
    NOT_FOUND = 404,
};

/* A call or a message outlasts any outage. A restart of the broker loses calls, so they repeat. */
enum { TIMEOUT_MS = 600000, ATTEMPT_TIMEOUT_MS = 3000, ATTEMPTS = 1000 };

/* A copy that is sent at once races with the original in another worker. */
enum copy { COPY_AT_ONCE, COPY_LATE, NO_COPY };

struct transfer {
    struct client *client;
    int from;
    int to;
    int amount;
    bool is_call;
    enum copy copy;
    bool has_reply; /* From here on, the control thread's. */
    json_int_t reply;
    bool has_event;
};

struct client {
    warren_publisher *publisher;
    warren_rpc_client *bank;
    long sent;
    long copies;
    long refusals;
    atomic_long pending;
    atomic_long repeated_events;
    long balances[ACCOUNT_COUNT];
    long count;
    struct transfer transfers[];
};

static long number_of(const struct transfer *transfer) {
    return transfer - transfer->client->transfers;
}

/* ---- What comes back ---- */

static void on_confirm(warren_message *unused, const warren_error *error, void *state) {
    const struct transfer *transfer = state;
    ck_assert_msg(!error, "transfer %ld: %s", number_of(transfer), error->message);
    transfer->client->pending--;
}

static void on_reply(warren_message *result, const warren_error *error, void *state) {
    struct transfer *transfer = state;
    ck_assert_msg(!error, "transfer %ld: %s", number_of(transfer), error->message);
    const json_int_t reply = json_integer_value(warren_message_json(result, NULL));
    ck_assert_msg(!transfer->has_reply || reply == transfer->reply,
                  "transfer %ld got the reply %lld, and then %lld", number_of(transfer),
                  transfer->reply, reply);
    transfer->has_reply = true;
    transfer->reply = reply;
    transfer->client->pending--;
}

static void on_refusal(warren_message *unused, const warren_error *error, void *state) {
    struct client *client = state;
    ck_assert_msg(error && error->kind == WARREN_FAILED && error->code == NOT_FOUND,
                  "a transfer to no account was not refused: %s", error ? error->message : "");
    client->pending--;
}

/* Its queue is private, so the broker never redelivers: a repeat is a relay's. */
static void on_event(warren_delivery *event, void *state) {
    struct client *client = state;
    const json_int_t number = json_integer_value(warren_delivery_json(event));
    ck_assert_msg(number >= 0 && number < client->count, "a refused transfer sent its event");
    client->repeated_events += client->transfers[number].has_event;
    client->transfers[number].has_event = true;
}

/* ---- Sending ---- */

static warren_message *message_for(const struct transfer *transfer, long number) {
    char id[sizeof "transfer--9223372036854775808"];
    text_format(id, sizeof id, "transfer-%ld", number);
    warren_message *message = warren_message_from_json(
        json_pack("{sIsisisi}", "number", (json_int_t)number, "from", transfer->from, "to",
                  transfer->to, "amount", transfer->amount));
    warren_message_set_id(message, id);
    return message;
}

static void call(struct client *client, warren_message *message, warren_result_callback *callback,
                 void *state) {
    const warren_call_options options = {
        .idempotent = true, .attempts = ATTEMPTS, .attempt_timeout_ms = ATTEMPT_TIMEOUT_MS};
    warren_error error = {0};
    client->pending++;
    assert_ok(warren_call_async(client->bank, TRANSFER_OPERATION, message, &options, callback,
                                state, &error),
              &error);
}

static void send_transfer(struct transfer *transfer) {
    struct client *client = transfer->client;
    warren_message *message = message_for(transfer, number_of(transfer));
    if (transfer->is_call) {
        call(client, message, on_reply, transfer);
        return;
    }
    const warren_publish_options options = {.done = on_confirm, .state = transfer};
    warren_error error = {0};
    client->pending++;
    assert_ok(warren_publish(client->publisher, NULL, message, &options, &error), &error);
}

static void send_copy_if(struct transfer *transfer, enum copy kind) {
    if (transfer->copy == kind) {
        transfer->client->copies++;
        send_transfer(transfer);
    }
}

static void send_refused_transfer(struct client *client, int from) {
    const struct transfer transfer = {.from = from, .to = ACCOUNT_COUNT, .amount = 1};
    call(client, message_for(&transfer, client->count + client->refusals++), on_refusal, client);
}

void client_send(struct client *client, long count) {
    for (; client->sent < count && client->sent < client->count; client->sent++) {
        struct transfer *transfer = &client->transfers[client->sent];
        send_transfer(transfer);
        send_copy_if(transfer, COPY_AT_ONCE);
        if (client->sent >= LATE_COPY_DISTANCE)
            send_copy_if(transfer - LATE_COPY_DISTANCE, COPY_LATE);
        if (client->sent % TRANSFERS_PER_REFUSAL == 0)
            send_refused_transfer(client, transfer->from);
    }
}

/* ---- The client ---- */

static void draw_transfer(struct client *client, struct transfer *transfer, uint64_t *seed) {
    transfer->client = client;
    transfer->from = (int)test_random(seed, ACCOUNT_COUNT);
    transfer->to = (transfer->from + 1 + (int)test_random(seed, ACCOUNT_COUNT - 1)) % ACCOUNT_COUNT;
    transfer->amount = 1 + (int)test_random(seed, MOST_AMOUNT);
    transfer->is_call = test_random(seed, 2);
    const uint32_t copy = test_random(seed, TRANSFERS_PER_COPY);
    transfer->copy = copy < NO_COPY ? (enum copy)copy : NO_COPY;
    client->balances[transfer->from] -= transfer->amount;
    client->balances[transfer->to] += transfer->amount;
}

struct client *client_open(warren_node *node, long transfer_count, uint64_t seed) {
    struct client *client =
        calloc(1, sizeof *client + (size_t)transfer_count * sizeof *client->transfers);
    ck_assert_ptr_nonnull(client);
    client->count = transfer_count;
    for (long i = 0; i < transfer_count; i++)
        draw_transfer(client, &client->transfers[i], &seed);

    warren_error error = {0};
    warren_process *process = rig_process(node, "client");
    client->publisher = warren_publisher_open(
        process, TRANSFER_TOPIC,
        &(warren_publisher_options){.persistent = true, .timeout_ms = TIMEOUT_MS}, &error);
    client->bank = warren_rpc_client_open(
        process, BANK_SERVICE, &(warren_rpc_client_options){.timeout_ms = TIMEOUT_MS}, &error);
    warren_event_subscriber_open(process, &(warren_event_filter){.type = TRANSFER_EVENT}, on_event,
                                 &(warren_subscriber_options){.state = client}, &error);
    assert_ok(error.kind == WARREN_OK, &error);
    return client;
}

void client_free(struct client *client) {
    free(client);
}

long client_pending(const struct client *client) {
    return client->pending;
}

long client_expected_balance(const struct client *client, int account) {
    return client->balances[account];
}

struct client_counts client_counts(const struct client *client) {
    return (struct client_counts){client->copies, client->refusals, client->repeated_events};
}
