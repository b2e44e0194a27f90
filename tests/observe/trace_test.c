/* Span hooks, and the trace context that they put on the wire. */
#include "core/text.h"
#include "observe/clinic.h"

#define TRACE "4bf92f3577b34da6a3ce929d0e0e4736"
#define PARENT "00f067aa0ba902b7"

enum { MOST_SPANS = 16 };

static warren_node *node;
static warren_process *worker, *caller;
static warren_rpc_client *client;
static warren_publisher *publisher;
static struct tally started, ended, may_end;

/* The end hook's thread writes each before it raises `ended`. */
static struct record {
    warren_span span; /* Without its strings. */
    char name[NAME_SIZE];
    char trace_id[NAME_SIZE];
    char id[NAME_SIZE];
    char parent_id[NAME_SIZE];
    char conversation[NAME_SIZE];
    warren_error error;
} records[MOST_SPANS];

static void on_start(warren_span *span, void *state) {
    ck_assert_int_eq(span->end_ns, 0);
    span->data = state;
    tally_add(&started);
}

static void on_end(warren_span *span, void *state) {
    ck_assert_ptr_eq(span->data, records);
    ck_assert_int_ne(span->end_ns, 0);
    struct record *record = &records[tally_count(&ended) % MOST_SPANS];
    *record = (struct record){*span, .error = span->error ? *span->error : (warren_error){0}};
    text_format(record->name, NAME_SIZE, "%s %s %s", span->process,
                warren_endpoint_role_name(span->role),
                span->operation ? span->operation : span->destination);
    text_format(record->trace_id, NAME_SIZE, "%s", span->trace_id);
    text_format(record->id, NAME_SIZE, "%s", span->id);
    text_format(record->parent_id, NAME_SIZE, "%s", span->parent_id ? span->parent_id : "");
    text_format(record->conversation, NAME_SIZE, "%s",
                span->conversation ? span->conversation : "");
    tally_add(&ended);
}

static const struct record *span_named(const char *start) {
    for (long i = 0; i < tally_count(&ended); i++)
        if (strncmp(records[i].name, start, strlen(start)) == 0)
            return &records[i];
    ck_abort_msg("there is no span \"%s\"", start);
    return NULL;
}

/* The spans descend one from another, the first from `parent_id`. */
static void assert_line(const char *parent_id, const char *const *names) {
    for (const struct record *first = span_named(*names); *names; names++) {
        const struct record *record = span_named(*names);
        ck_assert_str_eq(record->parent_id, parent_id);
        ck_assert_str_eq(record->trace_id, first->trace_id);
        parent_id = record->id;
    }
}

static void publish_and_reply(warren_request *request, void *state) {
    warren_publish(publisher, "news", NULL, NULL, NULL);
    warren_reply(request, NULL);
}

static void emit_event(warren_delivery *delivery, void *events) {
    warren_emit(events, "news.read", NULL, NULL, NULL);
}

static void ignore(warren_delivery *delivery, void *state) {
}

static void open_clinic(int transport, warren_span_hook *end) {
    node = rig_node(transport, NULL);
    worker = rig_process(node, "worker");
    caller = rig_process(node, "caller");
    rig_server(worker, "clinic", clinic, NULL);
    client = rig_client(caller, "clinic");
    const warren_trace_options options = {.start = on_start, .end = end, .state = records};
    ck_assert(!end || warren_trace(node, &options, &error));
}

static void close_clinic(void) {
    tally_add(&released);
    warren_node_close(node);
    ck_assert_int_eq(tally_count(&ended), tally_count(&started));
}

static warren_message *call_within(const char *traceparent, const char *operation) {
    const warren_conversation_options context = {
        .id = "visit-7", .traceparent = traceparent, .tracestate = "vendor=1"};
    warren_conversation *conversation = warren_conversation_new(&context, &error);
    warren_message *result = warren_call(
        client, operation, NULL, &(warren_call_options){.conversation = conversation}, &error);
    assert_ok(result, &error);
    warren_conversation_release(conversation);
    return result;
}

START_TEST(one_trace_runs_through_a_call_a_message_and_an_event) {
    static const warren_operation herald[] = {{"tell", .handler = publish_and_reply}, {0}};
    open_clinic(_i, on_end);
    warren_process *reader = rig_process(node, "reader");
    const warren_subscriber_options options = {.state =
                                                   warren_event_publisher_open(reader, NULL, NULL)};
    assert_ok(warren_subscriber_open(reader, "news", emit_event, &options, &error), &error);
    const warren_event_filter news = {.type = "news"};
    assert_ok(warren_event_subscriber_open(caller, &news, ignore, NULL, &error), &error);
    publisher = warren_publisher_open(worker, NULL, NULL, &error);
    rig_server(worker, "herald", herald, NULL);
    client = rig_client(caller, "herald");

    warren_message_release(call_within("00-" TRACE "-" PARENT "-01", "tell"));
    tally_await(&ended, 6);
    assert_line(PARENT, (const char *const[]){"caller client tell", "worker server tell",
                                              "worker publisher news", "reader subscriber news",
                                              "reader publisher", "caller subscriber", NULL});
    for (int i = 0; i < 6; i++) {
        ck_assert_str_eq(records[i].trace_id, TRACE);
        ck_assert_str_eq(records[i].conversation, "visit-7");
        ck_assert(records[i].span.is_sampled && !records[i].span.error);
    }
    ck_assert_int_eq(span_named("caller subscriber")->span.kind, WARREN_EVENT);
}

START_TEST(work_with_no_trace_starts_one_and_a_failure_reaches_both_spans) {
    open_clinic(_i, on_end);
    ck_assert(!try_call(client, "fail"));
    tally_await(&ended, 2);
    assert_line("", (const char *const[]){"caller client fail", "worker server fail", NULL});
    ck_assert_str_eq(records[0].conversation, records[1].conversation);
    for (int i = 0; i < 2; i++) {
        ck_assert_uint_eq(strspn(records[i].trace_id, "0123456789abcdef"), 32);
        assert_error(&records[i].error, WARREN_FAILED, "the bed is taken");
    }
}

static void tell_context(warren_request *request, void *state) {
    const char *tracestate = warren_message_header(warren_request_message(request), "tracestate");
    const char *traceparent = warren_conversation_traceparent(warren_conversation_current());
    warren_reply_json(request, json_pack("[s?s?]", traceparent, tracestate));
}

static void open_mirror(int transport, warren_span_hook *end) {
    static const warren_operation mirror[] = {{"context", .handler = tell_context}, {0}};
    open_clinic(transport, end);
    rig_server(worker, "mirror", mirror, NULL);
    client = rig_client(caller, "mirror");
}

START_TEST(a_handler_sees_its_own_span_with_the_callers_flag_and_state) {
    open_mirror(_i, on_end);
    warren_message *result = call_within("00-" TRACE "-" PARENT "-00", "context");
    tally_await(&ended, 2);
    char expected[NAME_SIZE];
    text_format(expected, sizeof expected, "[\"00-" TRACE "-%s-00\",\"vendor=1\"]",
                span_named("worker server")->id);
    ck_assert_str_eq(warren_message_data(result), expected);
    ck_assert(!records[0].span.is_sampled);
    warren_message_release(result);
}

START_TEST(the_random_flag_is_passed_on_and_unknown_flags_are_not) {
    static const char *const flags[][2] = {{"03", "03"}, {"02", "02"}, {"ff", "03"}, {"fc", "00"}};
    open_mirror(ON_MEMORY, on_end);
    char text[NAME_SIZE];
    text_format(text, sizeof text, "00-" TRACE "-" PARENT "-%s", flags[_i][0]);
    warren_message *result = call_within(text, "context");
    tally_await(&ended, 2);
    text_format(text, sizeof text, "[\"00-" TRACE "-%s-%s\",\"vendor=1\"]",
                span_named("worker server")->id, flags[_i][1]);
    ck_assert_str_eq(warren_message_data(result), text);
    ck_assert(records[0].span.is_sampled == (flags[_i][1][1] == '3'));
    warren_message_release(result);
}

START_TEST(without_hooks_context_passes_unchanged_and_none_is_made_up) {
    open_mirror(_i, NULL);
    warren_message *result = call_within("00-" TRACE "-" PARENT "-01", "context");
    ck_assert_str_eq(warren_message_data(result), "[\"00-" TRACE "-" PARENT "-01\",\"vendor=1\"]");
    warren_message_release(result);
    result = warren_call(client, "context", NULL, NULL, &error);
    ck_assert_str_eq(warren_message_data(result), "[null,null]");
    warren_message_release(result);
}

static bool refuse(const warren_envelope *envelope, void *state, warren_error *refusal) {
    return warren_error_set(refusal, 403, NULL, "not today");
}

START_TEST(a_span_ends_when_its_call_is_refused_or_times_out_or_the_node_closes) {
    open_clinic(_i, on_end);
    warren_future_release(warren_call_future(client, "wait", NULL, NULL, &error));
    tally_await(&entered, 1);
    ck_assert(!warren_call(client, "echo", NULL, &(warren_call_options){.timeout_ms = 1}, NULL));
    tally_await(&ended, 1);
    ck_assert_int_eq(records[0].error.kind, WARREN_TIMEOUT);
    warren_intercept(caller, WARREN_OUTBOUND, refuse, NULL, NULL);
    ck_assert(!warren_call(client, "fail", NULL, NULL, &error));
    tally_await(&ended, 2);
    assert_error(&records[1].error, WARREN_FAILED, "not today");
}

START_TEST(a_pulled_delivery_has_a_span_until_it_is_settled) {
    open_clinic(_i, on_end);
    warren_subscriber *subscriber = warren_subscriber_open(worker, "news", NULL, NULL, &error);
    warren_publish(warren_publisher_open(caller, "news", NULL, &error), NULL, NULL, NULL, &error);
    warren_delivery *delivery = warren_pull(subscriber, PATIENCE_MS, &error);
    assert_ok(delivery, &error);
    ck_assert(!tally_reaches(&ended, 2, GLANCE_MS));
    warren_reject(delivery, "old news");
    tally_await(&ended, 2);
    assert_error(&span_named("worker subscriber news")->error, WARREN_FAILED, "old news");
}

static void end_slowly(warren_span *span, void *state) {
    tally_await(&may_end, 1);
    tally_add(&ended);
}

START_TEST(an_end_hook_that_blocks_costs_spans_and_holds_up_no_work) {
    open_clinic(ON_MEMORY, end_slowly);
    publisher = warren_publisher_open(caller, "news", NULL, &error);
    for (int i = 0; i < 16384 + 10; i++)
        warren_publish(publisher, NULL, NULL, NULL, &error);
    ck_assert(try_call(client, "echo"));
    ck_assert_int_eq(tally_count(&started), 16384);
    assert_eventually(rig_logged("work goes without spans") == 1);
    tally_add(&may_end);
}

static void close_node(warren_span *span, void *state) {
    tally_await(&may_end, 1);
    if (tally_count(&ended) == 0)
        warren_node_close(state);
    tally_add(&ended);
}

START_TEST(a_node_is_traced_once_and_its_end_hook_may_close_it) {
    open_clinic(_i, NULL);
    const warren_trace_options options = {.start = on_start, .end = close_node, .state = node};
    assert_ok(warren_trace(node, &options, &error), &error);
    ck_assert(!warren_trace(node, &options, &error));
    assert_error(&error, WARREN_WRONG_STATE, "already traced");
    ck_assert(try_call(client, "echo"));
    node = NULL;
    tally_add(&may_end);
    tally_await(&ended, 2);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("trace");
    TCase *tests = test_case(suite, "spans");
    tcase_add_checked_fixture(tests, NULL, close_clinic);
    add_on_both_transports(tests, one_trace_runs_through_a_call_a_message_and_an_event);
    add_on_both_transports(tests, work_with_no_trace_starts_one_and_a_failure_reaches_both_spans);
    add_on_both_transports(tests, a_handler_sees_its_own_span_with_the_callers_flag_and_state);
    tcase_add_loop_test(tests, the_random_flag_is_passed_on_and_unknown_flags_are_not, 0, 4);
    add_on_both_transports(tests, without_hooks_context_passes_unchanged_and_none_is_made_up);
    add_on_both_transports(tests,
                           a_span_ends_when_its_call_is_refused_or_times_out_or_the_node_closes);
    add_on_both_transports(tests, a_pulled_delivery_has_a_span_until_it_is_settled);
    tcase_add_test(tests, an_end_hook_that_blocks_costs_spans_and_holds_up_no_work);
    add_on_both_transports(tests, a_node_is_traced_once_and_its_end_hook_may_close_it);
    return suite;
}
