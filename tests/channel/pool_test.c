/* The pool of sending channels, seen through the send queues that borrow from it. */
#include "channel/node.h"
#include "channel/send_queue.h"
#include "support/rig.h"

enum { SENDERS = 8, POOL_SIZE = 2, ROUNDS = 20 };

struct sender {
    struct send send; /* First, so that a send is its sender. */
    struct send_queue send_queue;
    const char *exchange;
    warren_error error;
    struct tally done;
};

static warren_node *node;
static warren_message *message;
static struct sender senders[SENDERS];
static long fewest_when_first_finished = -1;

static void on_done(struct send *send, const warren_error *error);

static void send_one(struct sender *sender) {
    sender->send = (struct send){
        {sender->exchange ? sender->exchange : "", test_space()}, message, false, on_done};
    send_queue_add(&sender->send_queue, &sender->send);
}

/* Each sender has its next message ready, so it would never let go of its own accord. */
static void on_done(struct send *send, const warren_error *error) {
    struct sender *sender = (struct sender *)send;
    if (error)
        sender->error = *error;
    if (tally_add(&sender->done) < ROUNDS) {
        send_one(sender);
    } else if (fewest_when_first_finished < 0) {
        fewest_when_first_finished = ROUNDS;
        for (int i = 0; i < SENDERS; i++)
            if (tally_count(&senders[i].done) < fewest_when_first_finished)
                fewest_when_first_finished = tally_count(&senders[i].done);
    }
}

static void begin(void *unused) {
    node->pool.stall_check_ms = PATIENCE_MS; /* A loaded machine is no stall. */
    for (int i = 0; i < SENDERS; i++) {
        send_queue_open(&senders[i].send_queue, &node->pool);
        send_one(&senders[i]);
    }
}

static void end(void *unused) {
    for (int i = 0; i < SENDERS; i++)
        send_queue_close(&senders[i].send_queue);
}

static warren_node_stats send_all(int transport) {
    node = rig_node(transport, &(warren_node_options){.pool_size = POOL_SIZE});
    message = warren_message_from_text("hello");
    message_seal(message);
    loop_call(&node->loop, begin, NULL);
    for (int i = 0; i < SENDERS; i++)
        tally_await(&senders[i].done, ROUNDS);
    const warren_node_stats stats = warren_node_get_stats(node);
    loop_call(&node->loop, end, NULL);
    warren_node_close(node);
    warren_message_release(message);
    return stats;
}

START_TEST(senders_take_turns_on_a_bounded_set_of_channels) {
    ck_assert_uint_eq(send_all(_i).channels_opened, POOL_SIZE);
    ck_assert_int_gt(fewest_when_first_finished, 0);
    for (int i = 0; i < SENDERS; i++)
        ck_assert_str_eq(senders[i].error.message, "");
}

START_TEST(a_channel_error_fails_only_its_sender_and_the_channel_is_replaced) {
    senders[0].exchange = test_space();
    const warren_node_stats stats = send_all(_i);
    assert_error(&senders[0].error, WARREN_NOT_FOUND, test_space());
    for (int i = 1; i < SENDERS; i++)
        ck_assert_str_eq(senders[i].error.message, "");
    ck_assert_uint_ge(stats.channels_opened, ROUNDS);
    ck_assert_uint_le(stats.channels, POOL_SIZE);
    ck_assert_uint_eq(stats.connections, 1);
}

static struct tally grants;

static void on_granted(struct lease *lease) {
    tally_add(&grants);
}

static void request_both(void *leases) {
    static const struct lease_events events = {.granted = on_granted};
    node->pool.stall_check_ms = 1;
    for (struct lease *lease = leases; lease < (struct lease *)leases + 2; lease++) {
        *lease = (struct lease){&node->pool, &events};
        lease_request(lease);
    }
}

static void release_both(void *leases) {
    lease_release(leases);
    lease_release((struct lease *)leases + 1);
}

START_TEST(a_holder_that_gets_no_confirms_makes_room_until_it_lets_go) {
    node = rig_node(_i, &(warren_node_options){.pool_size = 1});
    struct lease leases[2];
    loop_call(&node->loop, request_both, leases);
    tally_await(&grants, 2);
    ck_assert_uint_eq(warren_node_get_stats(node).channels, 2);
    loop_call(&node->loop, release_both, leases);
    assert_eventually(warren_node_get_stats(node).channels == 1);
    warren_node_close(node);
}

/* As when only the first of two connections is lost, while a sender has a channel of the second. */
static void lose_topology_and_send(struct send *send, const warren_error *error) {
    node->connection.is_restored = false;
    connection_begin_restoring(&node->connection);
    tally_add(&senders[0].done);
    send_one(&senders[0]);
}

static void begin_alone(void *unused) {
    send_queue_open(&senders[0].send_queue, node->publishing);
    send_one(&senders[0]);
    senders[0].send.done = lose_topology_and_send;
}

static void restore_topology(void *unused) {
    connection_end_restoring(&node->connection);
}

static void end_alone(void *unused) {
    send_queue_close(&senders[0].send_queue);
}

START_TEST(a_sender_that_holds_a_channel_also_waits_for_the_topology) {
    node = rig_node(_i, &(warren_node_options){.separate_publishing = true});
    message = warren_message_from_text("hello");
    message_seal(message);
    loop_call(&node->loop, begin_alone, NULL);
    tally_await(&senders[0].done, 1);
    warren_sleep(GLANCE_MS, NULL);
    ck_assert_int_eq(tally_count(&senders[0].done), 1);
    loop_call(&node->loop, restore_topology, NULL);
    tally_await(&senders[0].done, ROUNDS);
    loop_call(&node->loop, end_alone, NULL);
    warren_node_close(node);
    warren_message_release(message);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("pool");
    TCase *tests = test_case(suite, "pool");
    add_on_both_transports(tests, senders_take_turns_on_a_bounded_set_of_channels);
    add_on_both_transports(tests,
                           a_channel_error_fails_only_its_sender_and_the_channel_is_replaced);
    add_on_both_transports(tests, a_holder_that_gets_no_confirms_makes_room_until_it_lets_go);
    add_on_both_transports(tests, a_sender_that_holds_a_channel_also_waits_for_the_topology);
    return suite;
}
