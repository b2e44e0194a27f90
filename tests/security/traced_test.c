/* Signing beside tracing, which gives a message another traceparent as it arrives. */
#include "security/bank.h"

#include <warren/trace.h>

static struct tally spans;

static void count_span(warren_span *span, void *state) {
    tally_add(&spans);
}

static void open_traced_bank(int transport) {
    open_bank(transport);
    assert_ok(warren_trace(node, &(warren_trace_options){.start = count_span}, &error), &error);
    give_keys(worker, old_key);
    give_keys(caller, old_key);
}

START_TEST(a_traced_request_is_verified_as_it_arrived) {
    open_traced_bank(_i);
    assert_answer(ask("who", from("ada", NULL, "")), "ada");
    tally_await(&spans, 2);
}

START_TEST(a_traced_publication_is_verified_as_it_arrived) {
    open_traced_bank(_i);
    warren_subscriber *subscriber = warren_subscriber_open(worker, "#", NULL, NULL, &error);
    warren_publisher *publisher = warren_publisher_open(caller, "news", NULL, &error);
    assert_ok(warren_publish(publisher, NULL, NULL, NULL, &error), &error);
    assert_ok(warren_ack(warren_pull(subscriber, PATIENCE_MS, &error)), &error);
    tally_await(&spans, 2);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("traced");
    TCase *tests = test_case(suite, "traced");
    tcase_add_checked_fixture(tests, NULL, close_bank);
    add_on_both_transports(tests, a_traced_request_is_verified_as_it_arrived);
    add_on_both_transports(tests, a_traced_publication_is_verified_as_it_arrived);
    return suite;
}
