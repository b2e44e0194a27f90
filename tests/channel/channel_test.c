/* A real channel through its states, and its acknowledgements. It is touched only on the I/O
 * thread. */
#include "channel/node.h"
#include "support/proxy.h"
#include "support/rig.h"

enum { MESSAGES = 5 };

static warren_node *node;
static struct channel channel;
static struct tally opened, ended, answered, delivered, acks;
static struct command command;
static warren_error refusal;
static const struct transport_operations *real;
static struct transport_operations watched;

static void on_opened(struct channel *source) {
    tally_add(&opened);
}
static void on_ended(struct channel *source, const warren_error *error) {
    tally_add(&ended);
}
static void on_answered(struct channel *source, const struct answer *answer) {
    tally_add(&answered);
}
static void on_delivered(struct channel *source, const struct arrival *arrival) {
    tally_add(&delivered);
}

static void count_settle(struct transport *transport, channel_number number, uint64_t tag,
                         enum settlement settlement) {
    tally_add(&acks);
    real->settle(transport, number, tag, settlement);
}

static void create(void *unused) {
    static const struct channel_events events = {on_opened, on_ended, on_answered, on_delivered};
    real = node->connection.transport->operations;
    watched = *real;
    watched.settle = count_settle;
    node->connection.transport->operations = &watched;
    channel_init(&channel, &node->connection, CHANNEL_RECEIVING, &events);
    ck_assert(!channel_command(&channel, &command, &refusal));
    assert_error(&refusal, WARREN_WRONG_STATE, "is new cannot send");
    ck_assert(channel_open(&channel, NULL));
    ck_assert_int_eq(channel.state, CHANNEL_OPENING);
}

static void ask(void *unused) {
    ck_assert(channel_command(&channel, &command, NULL));
}
static void shut(void *unused) {
    channel_close(&channel);
}
static void read_state(void *state) {
    *(enum channel_state *)state = channel.state;
}

static void publish(void *unused) {
    warren_message *message = warren_message_from_text("hello");
    message_seal(message);
    for (int i = 0; i < MESSAGES; i++)
        ck_assert(
            channel_publish(&channel, (struct route){"", command.queue}, message, false, NULL));
    warren_message_release(message);
}

static void acknowledge(void *unused) {
    for (uint64_t tag = 1; tag <= MESSAGES; tag++)
        ck_assert(channel_settle(&channel, tag, SETTLE_ACK, true, NULL));
}

static enum channel_state state_after(void (*step)(void *unused)) {
    enum channel_state state = CHANNEL_NEW;
    if (step)
        loop_call(&node->loop, step, NULL);
    loop_call(&node->loop, read_state, &state);
    return state;
}

static void open_channel(const char *url) {
    node = rig_node_at(url, NULL);
    state_after(create);
    tally_await(&opened, 1);
    ck_assert_int_eq(state_after(NULL), CHANNEL_ACTIVE);
}

static void hold_deliveries(int transport) {
    open_channel(test_url(transport));
    command = (struct command){.kind = COMMAND_DECLARE_QUEUE, .exclusive = true};
    text_format(command.queue, sizeof command.queue, "%s.held", test_space());
    state_after(ask);
    tally_await(&answered, 1);
    command.kind = COMMAND_CONSUME;
    state_after(ask);
    tally_await(&answered, 2);
    state_after(publish);
    tally_await(&delivered, MESSAGES);
    ck_assert_int_eq(state_after(NULL), CHANNEL_ACCEPTED);
}

START_TEST(a_run_of_acks_goes_as_one) {
    hold_deliveries(_i);
    ck_assert_int_eq(state_after(acknowledge), CHANNEL_ACTIVE);
    state_after(shut);
    tally_await(&ended, 1);
    ck_assert_int_eq(tally_count(&acks), 1);
    ck_assert_int_eq(rig_queue_length(node, "held"), 0);
    warren_node_close(node);
}

START_TEST(closing_waits_for_deliveries_to_settle) {
    hold_deliveries(_i);
    ck_assert_int_eq(state_after(shut), CHANNEL_CLOSING);
    ck_assert(!tally_reaches(&ended, 1, GLANCE_MS));
    state_after(acknowledge);
    tally_await(&ended, 1);
    ck_assert_int_eq(state_after(NULL), CHANNEL_CLOSED);
    warren_node_close(node);
}

START_TEST(it_recovers_from_a_lost_connection) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    open_channel(proxy_url(proxy));
    proxy_refuse(proxy, true);
    proxy_cut(proxy);
    tally_await(&ended, 1);
    ck_assert_int_eq(state_after(NULL), CHANNEL_RECOVERING);
    proxy_refuse(proxy, false);
    tally_await(&opened, 2);
    ck_assert_int_eq(state_after(NULL), CHANNEL_ACTIVE);
    state_after(shut);
    warren_node_close(node);
    proxy_close(proxy);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("channel");
    TCase *tests = test_case(suite, "channel");
    add_on_both_transports(tests, a_run_of_acks_goes_as_one);
    add_on_both_transports(tests, closing_waits_for_deliveries_to_settle);
    tcase_add_test(tests, it_recovers_from_a_lost_connection);
    return suite;
}
