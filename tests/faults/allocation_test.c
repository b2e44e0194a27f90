/* The main paths, with each of their allocations failing in turn. AddressSanitizer finds the leaks.
 */
#include "channel/node.h"
#include "core/container.h"
#include "faults/scarcity.h"
#include "support/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SHORT_MS = 40, STRIDE = 11, PARTS = 3, LONG_RUN_SECONDS = 900 };

struct trial;
typedef void scenario(struct trial *trial, warren_process *process);

struct trial {
    const char *url;
    long granted;
    bool is_lasting;
    unsigned timeout_ms;
    warren_error error;
    bool has_failed;
    long accepted;
    struct tally completed, handled;
    struct work hold;
    struct tally holds, releases;
};

#define demand(trial, condition)                                                                   \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            scarcity_end();                                                                        \
            ck_abort_msg("after %ld allocations, not %s; the last error: %s", (trial)->granted,    \
                         #condition, (trial)->error.message);                                      \
        }                                                                                          \
    } while (0)

/* A step either succeeds or says why not. */
static bool step(struct trial *trial, bool succeeded) {
    demand(trial, succeeded || (trial->error.kind != WARREN_OK && trial->error.message[0]));
    trial->has_failed |= !succeeded;
    if (!succeeded)
        trial->error = (warren_error){0};
    return succeeded;
}

static void ignore_record(const warren_log_record *record, void *state) {
}

static void ignore_state(warren_node *node, warren_node_state now, const warren_error *cause,
                         void *state) {
}

static void complete(warren_message *result, const warren_error *error, void *trial) {
    tally_add(&((struct trial *)trial)->completed);
}

static void double_it(warren_request *request, void *state) {
    warren_reply_json(request, json_integer(2 * warren_param_integer(request, "n")));
}

static void refuse(warren_request *request, void *state) {
    warren_reply_failure(request, 409, NULL, json_pack("[i]", 1), "no %s", "way");
}

static const warren_operation operations[] = {
    {.name = "double", .params = "n:integer", .handler = double_it},
    {.name = "refuse", .handler = refuse, .as_task = true},
    {0},
};

static void call(struct trial *trial, warren_rpc_client *client) {
    warren_error *error = &trial->error;
    json_t *result = warren_call_json(client, "double", json_pack("{s:i}", "n", 21), NULL, error);
    /* json_pack's own failure is NULL, which is no arguments, and so a refusal. */
    demand(trial, !step(trial, result) || json_integer_value(result) == 42);
    json_decref(result);
    demand(trial, !warren_call(client, "refuse", NULL, NULL, error) && error->kind != WARREN_OK);
    trial->has_failed |= error->code != 409;
    *error = (warren_error){0};
    trial->accepted +=
        step(trial, warren_call_async(client, "refuse", warren_message_from_text("?"), NULL,
                                      complete, trial, error));
}

static void serve_and_call(struct trial *trial, warren_process *process) {
    warren_error *error = &trial->error;
    if (!step(trial, warren_rpc_server_open(process, "calc", operations, NULL, error)))
        return;
    const warren_rpc_client_options options = {.timeout_ms = trial->timeout_ms};
    warren_rpc_client *client = warren_rpc_client_open(process, "calc", &options, error);
    if (step(trial, client))
        call(trial, client);
}

static void note(warren_delivery *delivery, void *trial) {
    int64_t number = 0;
    warren_delivery_json(delivery);
    if (warren_message_header_integer(warren_delivery_message(delivery), "trial", &number) &&
        number == ((struct trial *)trial)->granted)
        tally_add(&((struct trial *)trial)->handled);
}

static warren_message *marked_message(const struct trial *trial) {
    warren_message *message = warren_message_from_json(json_pack("{s:s}", "key", "value"));
    warren_message_set_header_integer(message, "trial", trial->granted);
    return message;
}

/* What was confirmed is handled, once there is memory again. */
static void expect_handled(struct trial *trial, long count) {
    while (trial->is_lasting && !tally_reaches(&trial->handled, count, SHORT_MS) &&
           !scarcity_has_struck())
        continue;
    if (tally_count(&trial->handled) < count && trial->is_lasting)
        scarcity_end();
    demand(trial, tally_reaches(&trial->handled, count, PATIENCE_MS));
}

static void publish_and_subscribe(struct trial *trial, warren_process *process) {
    warren_error *error = &trial->error;
    const warren_subscriber_options shared = {.queue_name = "work", .state = trial};
    warren_subscriber *subscriber = warren_subscriber_open(process, "a", note, &shared, error);
    if (!step(trial, subscriber) || !step(trial, warren_subscribe(subscriber, "b", error)))
        return;
    const warren_publisher_options options = {.timeout_ms = trial->timeout_ms};
    warren_publisher *publisher = warren_publisher_open(process, "b", &options, error);
    if (!step(trial, publisher))
        return;
    const warren_publish_options followed = {.done = complete, .state = trial};
    trial->accepted += step(
        trial, warren_publish(publisher, NULL, warren_message_from_text("?"), &followed, error));
    if (!step(trial, warren_publish(publisher, NULL, marked_message(trial), NULL, error)) ||
        !step(trial, warren_publisher_flush(publisher, error)))
        return;
    expect_handled(trial, 1);
}

static void one_by_one(struct trial *trial, warren_process *process) {
    serve_and_call(trial, process);
    publish_and_subscribe(trial, process);
}

static void await_release(struct work *work) {
    struct trial *trial = CONTAINER_OF(work, struct trial, hold);
    tally_reaches(&trial->releases, tally_add(&trial->holds), PATIENCE_MS);
}

/* What is sent while the I/O thread is held leaves as a pack. */
static bool send_together(struct trial *trial, warren_node *node, warren_rpc_client *client,
                          warren_publisher *publisher) {
    warren_error *error = &trial->error;
    trial->hold.run = await_release;
    demand(trial,
           loop_post(&node->loop, &trial->hold) && tally_reaches(&trial->holds, 1, PATIENCE_MS));
    bool is_published = true;
    for (int part = 0; part < PARTS; part++) {
        warren_message *arguments = warren_message_from_json(json_pack("{s:i}", "n", 21));
        trial->accepted += step(
            trial, warren_call_async(client, "double", arguments, NULL, complete, trial, error));
        is_published &=
            step(trial, warren_publish(publisher, NULL, marked_message(trial), NULL, error));
    }
    tally_add(&trial->releases);
    return is_published;
}

static void in_packs(struct trial *trial, warren_process *process) {
    warren_error *error = &trial->error;
    const warren_subscriber_options shared = {.queue_name = "work", .state = trial};
    const warren_rpc_client_options calling = {.timeout_ms = trial->timeout_ms, .packed = true};
    const warren_publisher_options publishing = {.timeout_ms = trial->timeout_ms, .packed = true};
    if (!step(trial, warren_rpc_server_open(process, "calc", operations, NULL, error)) ||
        !step(trial, warren_subscriber_open(process, "b", note, &shared, error)))
        return;
    warren_rpc_client *client = warren_rpc_client_open(process, "calc", &calling, error);
    if (!step(trial, client))
        return;
    warren_publisher *publisher = warren_publisher_open(process, "b", &publishing, error);
    if (step(trial, publisher) &&
        send_together(trial, warren_process_node(process), client, publisher) &&
        step(trial, warren_publisher_flush(publisher, error)))
        expect_handled(trial, PARTS);
    demand(trial, tally_reaches(&trial->completed, trial->accepted, PATIENCE_MS));
}

static void run(struct trial *trial, scenario *act) {
    const warren_node_options options = {
        .space = test_space(),
        .timeout_ms = trial->timeout_ms,
        .close_timeout_ms = trial->timeout_ms,
        .reconnect_min_ms = 1,
        .log = ignore_record,
        .log_level = WARREN_LOG_DEBUG,
        .on_state = ignore_state,
    };
    warren_node *node = warren_node_open(trial->url, &options, &trial->error);
    demand(trial, trial->error.kind != WARREN_INVALID);
    if (!step(trial, node))
        return;
    warren_process *process = warren_process_open(node, "worker", NULL, &trial->error);
    if (step(trial, process) && step(trial, warren_process_start(process, &trial->error)))
        act(trial, process);
    warren_node_close(node);
}

/* Until a trial needs no more allocations than it is granted. Timeouts are short, since a failure
 * may leave a step nothing else to end with, and grow when it was only the machine that was slow.
 */
static void fail_each(scenario *act, int transport, bool is_lasting, long stride) {
    const char *url = test_url(transport);
    unsigned timeout_ms = SHORT_MS;
    long granted = 0;
    for (bool is_over = false; !is_over;) {
        struct trial trial = {url, granted, is_lasting, timeout_ms};
        scarcity_begin(granted, is_lasting);
        run(&trial, act);
        const bool has_struck = scarcity_end();
        ck_assert_msg(tally_reaches(&trial.completed, trial.accepted, PATIENCE_MS) &&
                          tally_count(&trial.completed) == trial.accepted,
                      "after %ld allocations, a callback did not run once", granted);
        is_over = !has_struck && !trial.has_failed;
        granted += has_struck ? stride : 0;
        timeout_ms = has_struck ? SHORT_MS : 2 * timeout_ms;
        ck_assert_msg(timeout_ms < 2 * PATIENCE_MS, "it fails with all the memory that it needs");
    }
    ck_assert_int_gt(granted, 100);
    printf("%s: %ld allocations\n", transport == ON_MEMORY ? "mem" : "amqp", granted);
}

static long stride_for(int transport) {
    return transport == ON_MEMORY || getenv("WARREN_TEST_LONG") ? 1 : STRIDE;
}

START_TEST(each_operation_ends_when_one_allocation_fails) {
    fail_each(one_by_one, _i, false, stride_for(_i));
}

START_TEST(each_operation_ends_when_memory_runs_out_for_good) {
    fail_each(one_by_one, _i, true, getenv("WARREN_TEST_LONG") ? 1 : STRIDE * stride_for(_i) / 2);
}

START_TEST(each_part_of_a_pack_ends_when_one_allocation_fails) {
    fail_each(in_packs, _i, false, stride_for(_i));
}

static int first_free_descriptor(void) {
    const int descriptor = dup(STDIN_FILENO);
    close(descriptor);
    return descriptor;
}

START_TEST(a_node_is_refused_when_descriptors_run_out) {
    const char *url = test_url(_i);
    const int first = first_free_descriptor();
    struct rlimit usual;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &usual), 0);
    warren_node *node = NULL;
    for (rlim_t granted = 0; !node; granted++) {
        warren_error error = {0};
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){(rlim_t)first + granted, usual.rlim_max});
        node = warren_node_open(url, NULL, &error);
        setrlimit(RLIMIT_NOFILE, &usual);
        ck_assert_msg(node ? granted > 0
                           : strstr(error.message, "Too many open files") != NULL ||
                                 strstr(error.message, "name lookup") != NULL,
                      "with %d descriptors: %s", (int)granted, error.message);
    }
    warren_node_close(node);
    ck_assert_int_eq(first_free_descriptor(), first);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("allocation");
    TCase *tests = test_case(suite, "allocation");
    if (getenv("WARREN_TEST_LONG"))
        tcase_set_timeout(tests, LONG_RUN_SECONDS);
    add_on_both_transports(tests, each_operation_ends_when_one_allocation_fails);
    add_on_both_transports(tests, each_operation_ends_when_memory_runs_out_for_good);
    add_on_both_transports(tests, each_part_of_a_pack_ends_when_one_allocation_fails);
    add_on_both_transports(test_case(suite, "descriptors"),
                           a_node_is_refused_when_descriptors_run_out);
    return suite;
}
