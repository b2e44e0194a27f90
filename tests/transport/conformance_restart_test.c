/* What a restart of the broker keeps, on both transports. */
#include "support/broker.h"
#include "support/probe_steps.h"
#include "transport/memory/fault_injector.h"

static struct probe *connect_to(const char *url) {
    struct probe *probe = probe_start(url, NULL);
    probe_await(probe, CONNECTED, 0);
    for (channel_number channel = 1; channel <= 3; channel++)
        probe_open_channel(probe, channel);
    return probe;
}

static void declare_exchange(struct probe *probe, const char *name, bool durable) {
    struct command declare = exchange_command(name, EXCHANGE_FANOUT);
    declare.durable = durable;
    probe_ask(probe, 1, declare);
}

static void send_confirmed(struct probe *probe, const char *letter, bool persistent) {
    warren_message *message = warren_message_from_text(letter);
    message->persistent = persistent;
    probe_publish(probe, 1, (struct route){spaced("outer"), ""}, message, false);
    ck_assert(probe_await(probe, CONFIRMED, 1)->accepted);
}

/* RabbitMQ 4 is set to deny transient queues, and its metadata store keeps every exchange. */
static void fill(struct probe *probe, bool has_transient) {
    declare_exchange(probe, "outer", true);
    declare_exchange(probe, "inner", true);
    probe_ask(probe, 1, exchange_link(COMMAND_BIND_EXCHANGE, "outer", "inner", ""));
    probe_ask(probe, 1, shared_queue("classic", json_pack("{si}", "x-max-priority", 2)));
    probe_ask(probe, 1, shared_queue("quorum", json_pack("{ss}", "x-queue-type", "quorum")));
    probe_ask(probe, 1, command_on(COMMAND_BIND, "classic", "inner"));
    probe_ask(probe, 1, command_on(COMMAND_BIND, "quorum", "inner"));
    if (has_transient) {
        declare_exchange(probe, "transient", false);
        probe_ask(probe, 1, command_on(COMMAND_DECLARE_QUEUE, "transient", NULL));
    }
    probe_ask(probe, 1, (struct command){COMMAND_CONFIRM});
    start_consuming(probe, 2, "classic", 2);
    send_confirmed(probe, "a", true);
    send_confirmed(probe, "b", false);
    send_confirmed(probe, "c", false);
    send_confirmed(probe, "d", true);
    expect_letters(probe, 2, "ab");
}

START_TEST(a_restart_keeps_only_what_is_durable_and_persistent) {
    struct broker *broker = _i == ON_RABBITMQ ? broker_open(NULL) : NULL;
    struct mem_fault_injector *injector = mem_fault_injector_open("test", "guest");
    const char *url = broker ? broker_url(broker, WHOLE_BROKER) : test_url(ON_MEMORY);
    struct probe *probe = connect_to(url);
    fill(probe, !probe_is_at_least(probe, 3, 13));
    if (broker)
        broker_restart(broker, WHOLE_BROKER);
    else
        mem_inject_restart(injector);
    ck_assert_ptr_nonnull(probe_await(probe, CLOSED, 0)->error);

    probe = connect_to(broker ? broker_url(broker, WHOLE_BROKER) : url);
    assert_error(probe_refusal(probe, 1, passive_command("transient")), WARREN_NOT_FOUND,
                 "no queue");
    assert_error(probe_refusal(probe, 1, command_on(COMMAND_BIND, "classic", "transient")),
                 WARREN_NOT_FOUND, "no exchange");
    probe_ask(probe, 1, (struct command){COMMAND_CONFIRM});
    send_confirmed(probe, "e", false);
    expect_contents(probe, "classic", "ade");
    expect_contents(probe, "quorum", "abcde");
    probe_destroy(probe);
    mem_fault_injector_close(injector);
    if (broker)
        broker_close(broker);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("conformance of restart");
    TCase *tests = probe_case(suite, "restart");
    add_on_both_transports(tests, a_restart_keeps_only_what_is_durable_and_persistent);
    return suite;
}
