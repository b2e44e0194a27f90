/* Typed calls that have a streaming reply. */
#include "stock_service.h"
#include "support/shortcuts.h"

enum { MANY = 100 };

static warren_error error;
static warren_node *node;
static struct tally cancelled;

static warren_rpc_client *open_stock(int transport) {
    node = rig_node(transport, NULL);
    warren_process *process = rig_process(node, "worker");
    assert_ok(store__v1__stock__serve(process, "stock", &stock_handlers, NULL, &error), &error);
    return rig_client(rig_process(node, "caller"), "stock");
}

/* Its counts run from 0, so the first part has an empty body. */
static const Store__V1__Order *long_order(void) {
    static Store__V1__Line lines[MANY];
    static Store__V1__Line *list[MANY];
    static const Store__V1__Order order = {.n_lines = MANY, .lines = list};
    for (int i = 0; i < MANY; i++) {
        lines[i].count = i;
        list[i] = &lines[i];
    }
    return &order;
}

static void count_part(const Store__V1__Receipt *part, void *parts) {
    ck_assert_int_eq(part->items, tally_add(parts) - 1);
}

START_TEST(a_reader_gets_every_part_and_holds_up_no_other_call) {
    warren_rpc_client *stock = open_stock(_i);
    const warren_call_stream_options options = {.window = 2};
    Store__V1__Stock__List_Stream *stream =
        store__v1__stock__list(stock, long_order(), &options, &error);
    const Store__V1__Receipt *other = store__v1__stock__reserve(stock, NULL, NULL, &error);
    assert_ok(other, &error);
    warren_protobuf_free(other);
    struct tally parts = {0};
    for (const Store__V1__Receipt *part = NULL;
         (part = store__v1__stock__list__next(stream, &error));)
        count_part(part, &parts);
    assert_ok(error.kind == WARREN_OK, &error);
    ck_assert_int_eq(tally_count(&parts), MANY);
    store__v1__stock__list__close(stream);
    warren_node_close(node);
}
END_TEST

START_TEST(a_callback_gets_every_part_and_its_future_the_outcome) {
    warren_rpc_client *stock = open_stock(_i);
    struct tally parts = {0};
    warren_future *done =
        store__v1__stock__list__each(stock, long_order(), NULL, count_part, &parts, &error);
    assert_ok(warren_future_wait(done, PATIENCE_MS, &error), &error);
    ck_assert_int_eq(tally_count(&parts), MANY);
    warren_future_release(done);

    /* The callbacks go on without a reference to the future. */
    struct tally more = {0};
    warren_future_release(
        store__v1__stock__list__each(stock, long_order(), NULL, count_part, &more, &error));
    tally_await(&more, MANY);
    warren_node_close(node);
}
END_TEST

/* Both forms get the parts 0 and 1, and then that failure. */
static void expect_failure_after_two(warren_rpc_client *stock, const char *words) {
    const Store__V1__Order *order = ORDER(LINE(0), LINE(1), LINE(MOST_IN_STOCK + 1), LINE(3));
    struct tally read = {0};
    Store__V1__Stock__List_Stream *stream = store__v1__stock__list(stock, order, NULL, &error);
    for (const Store__V1__Receipt *part = NULL;
         (part = store__v1__stock__list__next(stream, &error));)
        count_part(part, &read);
    error = (warren_error){0};
    ck_assert_ptr_null(store__v1__stock__list__next(stream, &error));
    assert_error(&error, WARREN_FAILED, words);
    store__v1__stock__list__close(stream);

    struct tally given = {0};
    error = (warren_error){0};
    warren_future *done =
        store__v1__stock__list__each(stock, order, NULL, count_part, &given, &error);
    ck_assert(!warren_future_wait(done, PATIENCE_MS, &error));
    assert_error(&error, WARREN_FAILED, words);
    warren_future_release(done);
    ck_assert_int_eq(tally_count(&read), 2);
    ck_assert_int_eq(tally_count(&given), 2);
}

START_TEST(a_failure_follows_the_parts_before_it) {
    expect_failure_after_two(open_stock(_i), "too many of kettle");
    warren_node_close(node);
}
END_TEST

/* The third part is malformed, and the stream has no end. */
static void send_garbage(warren_request *request, void *state) {
    warren_error failure = {0};
    for (int items = 0;; items++) {
        warren_message *part =
            items == 2 ? warren_message_from_bytes("\x08", 1, "application/x-protobuf")
                       : store__v1__receipt__to_message(&(Store__V1__Receipt){.items = items});
        if (!warren_reply_part(request, part, PATIENCE_MS, &failure))
            break;
    }
    if (failure.kind == WARREN_CANCELLED)
        tally_add(&cancelled);
}

START_TEST(a_malformed_part_fails_the_call_and_cancels_it) {
    static const warren_operation operations[] = {
        {"List", NULL, send_garbage, .as_task = true, .streams = true}, {0}};
    node = rig_node(_i, NULL);
    rig_server(rig_process(node, "worker"), "stock", operations, NULL);
    expect_failure_after_two(rig_client(rig_process(node, "caller"), "stock"),
                             "items is malformed");
    tally_await(&cancelled, 2);
    warren_node_close(node);
}
END_TEST

static void list_wrongly(Store__V1__Stock__List_Call call, const Store__V1__Order *order,
                         void *state) {
    warren_error failure = {0};
    store__v1__stock__list__reply_part(call, &(Store__V1__Receipt){.customer_id = "\xff"}, 0,
                                       &failure);
    warren_reply_error(call.request, &failure);
}

START_TEST(a_part_that_cannot_be_encoded_is_the_workers_fault) {
    node = rig_node(ON_MEMORY, NULL);
    store__v1__stock__serve(warren_basic(node), "stock",
                            &(Store__V1__Stock_Handlers){.list = {list_wrongly}}, NULL, &error);
    Store__V1__Stock__List_Stream *stream =
        store__v1__stock__list(rig_client(warren_basic(node), "stock"), NULL, NULL, &error);
    ck_assert_ptr_null(store__v1__stock__list__next(stream, &error));
    assert_error(&error, WARREN_FAILED, "customer_id is not valid UTF-8");
    ck_assert_int_eq(error.code, 500);
    store__v1__stock__list__close(stream);
    warren_node_close(node);
}
END_TEST

START_TEST(a_request_past_its_limits_gets_no_part) {
    warren_rpc_client *stock = open_stock(_i);
    Store__V1__Stock__List_Stream *stream =
        store__v1__stock__list(stock, ORDER(LINE(1), LINE(-1)), NULL, &error);
    ck_assert_ptr_null(store__v1__stock__list__next(stream, &error));
    assert_error(&error, WARREN_FAILED, "lines[1].count must be at least 0");
    store__v1__stock__list__close(stream);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("typed streams");
    TCase *tests = test_case(suite, "streams");
    add_on_both_transports(tests, a_reader_gets_every_part_and_holds_up_no_other_call);
    add_on_both_transports(tests, a_callback_gets_every_part_and_its_future_the_outcome);
    add_on_both_transports(tests, a_failure_follows_the_parts_before_it);
    add_on_both_transports(tests, a_malformed_part_fails_the_call_and_cancels_it);
    add_on_both_transports(tests, a_request_past_its_limits_gets_no_part);
    tcase_add_test(tests, a_part_that_cannot_be_encoded_is_the_workers_fault);
    return suite;
}
