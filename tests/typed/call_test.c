/* Typed calls that have one reply, in each form. */
#include "stock_service.h"
#include "store_next.warren.h"
#include "support/shortcuts.h"

#include <stdio.h>
#include <string.h>

static warren_error error;
static warren_node *node;

static warren_rpc_client *open_with(int transport, const Store__V1__Stock_Handlers *handlers,
                                    const warren_rpc_server_options *options) {
    node = rig_node(transport, NULL);
    assert_ok(
        store__v1__stock__serve(rig_process(node, "worker"), "stock", handlers, options, &error),
        &error);
    return rig_client(rig_process(node, "caller"), "stock");
}

static void expect_items(const Store__V1__Receipt *receipt, int items) {
    assert_ok(receipt, &error);
    ck_assert_int_eq(receipt->items, items);
    ck_assert_str_eq(receipt->customer_id, "c-7");
}

static void record(const Store__V1__Receipt *receipt, const warren_error *failure, void *state) {
    struct outcome *outcome = state;
    ck_assert((receipt != NULL) != (failure != NULL));
    if (failure)
        outcome->error = *failure;
    else
        snprintf(outcome->body, sizeof outcome->body, "%d", receipt->items);
    tally_add(&outcome->done);
}

/* Makes one call in each form, and demands that all fail so. */
static void expect_failure(warren_rpc_client *stock, const Store__V1__Order *order, int code,
                           const char *words) {
    ck_assert_ptr_null(store__v1__stock__reserve(stock, order, NULL, &error));
    assert_error(&error, WARREN_FAILED, words);
    ck_assert_int_eq(error.code, code);

    struct outcome outcome = {0};
    assert_ok(store__v1__stock__reserve__async(stock, order, NULL, record, &outcome, &error),
              &error);
    tally_await(&outcome.done, 1);
    assert_error(&outcome.error, WARREN_FAILED, words);

    error = (warren_error){0};
    const Store__V1__Stock__Reserve_Future call =
        store__v1__stock__reserve__future(stock, order, NULL, &error);
    ck_assert_ptr_null(store__v1__stock__reserve__wait(call, PATIENCE_MS, &error));
    assert_error(&error, WARREN_FAILED, words);
    warren_future_release(call.future);
}

START_TEST(each_form_gets_the_result) {
    warren_rpc_client *stock = open_with(_i, &stock_handlers, NULL);
    const Store__V1__Receipt *receipt =
        store__v1__stock__reserve(stock, ORDER(LINE(2), LINE(3)), NULL, &error);

    struct outcome outcome = {0};
    assert_ok(
        store__v1__stock__reserve__async(stock, ORDER(LINE(7)), NULL, record, &outcome, &error),
        &error);
    expect_result(&outcome, "7");

    const Store__V1__Stock__Reserve_Future call =
        store__v1__stock__reserve__future(stock, ORDER(LINE(9)), NULL, &error);
    const Store__V1__Receipt *awaited = store__v1__stock__reserve__wait(call, PATIENCE_MS, &error);
    ck_assert_ptr_eq(store__v1__stock__reserve__wait(call, 0, &error), awaited);

    warren_node_close(node); /* Results outlive it. */
    expect_items(receipt, 5);
    expect_items(awaited, 9);
    ck_assert_int_eq(error.kind, WARREN_OK);
    warren_protobuf_free(receipt);
    warren_future_release(call.future);
}
END_TEST

START_TEST(each_form_gets_a_failure_or_a_refusal) {
    warren_rpc_client *stock = open_with(_i, &stock_handlers, NULL);
    expect_failure(stock, ORDER(LINE(MOST_IN_STOCK + 1)), OUT_OF_STOCK, "too many of kettle");
    expect_failure(stock, ORDER(LINE(1), LINE(1), LINE(-1)), 400,
                   "lines[2].count must be at least 0");
    ck_assert_str_eq(error.details, "{\"field\":\"lines[2].count\"}");
    warren_node_close(node);
}
END_TEST

static void answer_with_garbage(warren_request *request, void *state) {
    warren_reply(request, warren_message_from_bytes("\x12\x7f", 2, "application/x-protobuf"));
}

START_TEST(each_form_refuses_a_malformed_reply) {
    static const warren_operation operations[] = {{"Reserve", NULL, answer_with_garbage}, {0}};
    node = rig_node(ON_MEMORY, NULL);
    rig_server(rig_process(node, "worker"), "stock", operations, NULL);
    expect_failure(rig_client(rig_process(node, "caller"), "stock"), NULL, 500,
                   "the reply was refused: customer_id is malformed protobuf");
    warren_node_close(node);
}
END_TEST

static void reply_wrongly(Store__V1__Stock__Reserve_Call call, const Store__V1__Order *order,
                          void *state) {
    ck_assert(
        !store__v1__stock__reserve__reply(call, &(Store__V1__Receipt){.customer_id = "\xff"}));
}

START_TEST(a_value_that_cannot_be_encoded_is_not_sent) {
    warren_rpc_client *stock =
        open_with(ON_MEMORY, &(Store__V1__Stock_Handlers){.reserve = {reply_wrongly}}, NULL);
    ck_assert_ptr_null(store__v1__stock__reserve(stock, ORDER(LINE(1), NULL), NULL, &error));
    assert_error(&error, WARREN_INVALID, "lines[1] is NULL");
    ck_assert(!store__v1__stock__reserve__async(stock, ORDER(NULL), NULL, record, NULL, &error));
    assert_error(&error, WARREN_INVALID, "lines[0] is NULL");
    expect_failure(stock, NULL, 500, "customer_id is not valid UTF-8");
    assert_eventually(rig_logged("customer_id is not valid UTF-8") > 0);
    warren_node_close(node);
}
END_TEST

START_TEST(a_failed_open_keeps_its_error_through_every_typed_function) {
    warren_error_set(&error, 418, NULL, "first");
    const Store__V1__Stock__Reserve_Future call =
        store__v1__stock__reserve__future(NULL, NULL, NULL, &error);
    Store__V1__Stock__List_Stream *stream = store__v1__stock__list(NULL, NULL, NULL, &error);
    ck_assert(!store__v1__stock__serve(NULL, "stock", &stock_handlers, NULL, &error) &&
              !store__v1__stock__reserve(NULL, NULL, NULL, &error) &&
              !store__v1__stock__reserve__async(NULL, NULL, NULL, record, NULL, &error) &&
              !store__v1__stock__reserve__wait(call, 0, &error) &&
              !store__v1__stock__list__next(stream, &error) &&
              !store__v1__stock__list__each(NULL, NULL, NULL, NULL, NULL, &error) &&
              !store__v1__order__publish(NULL, "a", NULL, NULL, &error) &&
              !store__v1__order__from_message(NULL, &error) &&
              !store__v1__stock__reserve__reply((Store__V1__Stock__Reserve_Call){0}, NULL));
    store__v1__stock__list__close(stream);
    warren_protobuf_free(NULL);
    ck_assert_str_eq(error.message, "first");
}
END_TEST

struct kept {
    struct tally count;
    Store__V1__Stock__Reserve_Call call;
    const Store__V1__Order *order;
};

static void keep(Store__V1__Stock__Reserve_Call call, const Store__V1__Order *order, void *state) {
    struct kept *kept = state;
    warren_request_defer(call.request);
    kept->call = call;
    kept->order = order;
    tally_add(&kept->count);
}

START_TEST(the_input_of_a_deferred_request_lasts_until_its_reply) {
    struct kept kept = {0};
    warren_rpc_client *stock = open_with(
        _i, &(Store__V1__Stock_Handlers){.reserve = {keep, .state = &kept}, .list = {stock_list}},
        NULL);
    const Store__V1__Stock__Reserve_Future call =
        store__v1__stock__reserve__future(stock, ORDER(LINE(4)), NULL, &error);
    tally_await(&kept.count, 1);
    /* Once this has ended, the first handler has returned. */
    Store__V1__Stock__List_Stream *stream = store__v1__stock__list(stock, NULL, NULL, &error);
    ck_assert_ptr_null(store__v1__stock__list__next(stream, &error));
    store__v1__stock__list__close(stream);
    stock_reserve(kept.call, kept.order, NULL);
    expect_items(store__v1__stock__reserve__wait(call, PATIENCE_MS, &error), 4);
    warren_future_release(call.future);
    warren_node_close(node);
}
END_TEST

/* It calls its own process, which only a task can. */
static void ask_self(Store__V1__Stock__Delete_Call call, const Google__Protobuf__Empty *input,
                     void *state) {
    const Store__V1__Receipt *receipt =
        store__v1__stock__reserve(*(warren_rpc_client **)state, ORDER(LINE(1)), NULL, &error);
    expect_items(receipt, 1);
    warren_protobuf_free(receipt);
    store__v1__stock__delete__reply(call, NULL);
}

START_TEST(a_handler_can_be_a_task_and_gets_the_servers_state) {
    static warren_rpc_client *stock;
    const Store__V1__Stock_Handlers handlers = {.reserve = {stock_reserve},
                                                .delete_ = {ask_self, .as_task = true}};
    stock = open_with(_i, &handlers, &(warren_rpc_server_options){.state = (void *)&stock});
    const Google__Protobuf__Empty *result = store__v1__stock__delete(stock, NULL, NULL, &error);
    assert_ok(result, &error);
    warren_protobuf_free(result);
    warren_node_close(node);
}
END_TEST

START_TEST(a_dialects_arguments_must_have_names) {
    const warren_dialect *celery = warren_celery_dialect();
    open_with(ON_MEMORY, &(Store__V1__Stock_Handlers){.reserve = {stock_reserve}},
              &(warren_rpc_server_options){.dialect = celery});
    warren_rpc_client *stock = warren_rpc_client_open(
        warren_basic(node), "stock", &(warren_rpc_client_options){.dialect = celery}, &error);
    warren_message *reply =
        warren_call(stock, "Reserve", store__v1__order__to_json(ORDER(LINE(6))), NULL, &error);
    expect_items(store__v1__receipt__from_message(reply, &error), 6);
    warren_message_release(reply);

    static const char both_kinds[] = "[[1], {\"customerId\": \"a\"}, {}]";
    warren_message *task =
        warren_message_from_bytes(both_kinds, strlen(both_kinds), "application/json");
    warren_message_set_header(task, "task", "Reserve");
    warren_message_set_header(task, "id", "1");
    warren_rpc_client *plain = warren_rpc_client_open(
        warren_basic(node), "stock",
        &(warren_rpc_client_options){.dialect = warren_plain_dialect()}, &error);
    reply = warren_call(plain, NULL, task, NULL, &error);
    ck_assert_ptr_nonnull(
        strstr(reply ? warren_message_data(reply) : error.message, "by name only"));
    warren_message_release(reply);
    warren_node_close(node);
}
END_TEST

/* ---- Versions ---- */

static struct tally served_by_old, served_by_new;

static void reserve_as_old(Store__V1__Stock__Reserve_Call call, const Store__V1__Order *order,
                           void *state) {
    tally_add(&served_by_old);
    stock_reserve(call, order, state);
}

static void reserve_as_new(Store__V2__Stock__Reserve_Call call, const Store__V2__Order *order,
                           void *state) {
    tally_add(&served_by_new);
    store__v2__stock__reserve__reply(call, &(Store__V2__Receipt){.items = order->lines[0]->count,
                                                                 .customer_id = order->customer_id,
                                                                 .coupon = "used"});
}

static void call_as_both_versions(warren_rpc_client *stock, bool in_json) {
    Store__V2__Line line = {.count = 3, .n_sizes = 1, .sizes = (double[]){1.5}};
    const Store__V2__Order order = {
        .customer_id = "c-7",
        .n_lines = 1,
        .lines = (Store__V2__Line *[]){&line},
        .coupon = "spring",
        .n_gifts = 1,
        .gifts = (Store__V2__Order__GiftsEntry *[]){&(Store__V2__Order__GiftsEntry){
            .key = "a", .value = &line}},
    };
    warren_message *requests[] = {
        in_json ? store__v2__order__to_json(&order) : store__v2__order__to_message(&order),
        in_json ? store__v1__order__to_json(ORDER(LINE(3)))
                : store__v1__order__to_message(ORDER(LINE(3))),
    };
    for (size_t i = 0; i < 2; i++) {
        warren_message *reply = warren_call(stock, "Reserve", requests[i], NULL, &error);
        expect_items(store__v1__receipt__from_message(reply, &error), 3);
        ck_assert_int_eq(store__v2__receipt__from_message(reply, &error)->items, 3);
        warren_message_release(reply);
    }
}

START_TEST(old_and_new_workers_share_a_queue_and_no_call_fails) {
    node = rig_node(_i, NULL);
    warren_process *process = rig_process(node, "workers");
    warren_rpc_client *stock = rig_client(rig_process(node, "caller"), "stock");
    warren_rpc_server *old = store__v1__stock__serve(
        process, "stock", &(Store__V1__Stock_Handlers){.reserve = {reserve_as_old}}, NULL, &error);
    for (int stage = 0; stage < 3; stage++) {
        if (stage == 1)
            store__v2__stock__serve(process, "stock",
                                    &(Store__V2__Stock_Handlers){.reserve = {reserve_as_new}}, NULL,
                                    &error);
        if (stage == 2)
            warren_rpc_server_close(old);
        for (int i = 0; i < 8; i++)
            call_as_both_versions(stock, i % 2);
    }
    ck_assert_int_gt(tally_count(&served_by_old), 16);
    ck_assert_int_gt(tally_count(&served_by_new), 16);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("typed calls");
    TCase *tests = test_case(suite, "calls");
    add_on_both_transports(tests, each_form_gets_the_result);
    add_on_both_transports(tests, each_form_gets_a_failure_or_a_refusal);
    tcase_add_test(tests, each_form_refuses_a_malformed_reply);
    tcase_add_test(tests, a_value_that_cannot_be_encoded_is_not_sent);
    tcase_add_test(tests, a_failed_open_keeps_its_error_through_every_typed_function);
    add_on_both_transports(tests, the_input_of_a_deferred_request_lasts_until_its_reply);
    add_on_both_transports(tests, a_handler_can_be_a_task_and_gets_the_servers_state);
    tcase_add_test(tests, a_dialects_arguments_must_have_names);
    add_on_both_transports(tests, old_and_new_workers_share_a_queue_and_no_call_fails);
    return suite;
}
