/* Threads that run their node's loop while they wait, and what the I/O thread still guarantees. */
#include "channel/node.h"
#include "core/spool.h"
#include "support/rig.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { RUN = 20, CALLERS = 6, SMALL_STACK = 96 << 10 };

static warren_node *calling;
static warren_node *serving; /* The same node on mem://. */
static warren_process *worker;
static warren_rpc_client *client;
static warren_publisher *publisher;
static struct tally arrived;
static struct tally stuck;
static struct tally freed;

static void get_stuck(void) {
    tally_add(&stuck);
    tally_await(&freed, 1);
}

static void publish(void) {
    warren_error error;
    assert_ok(warren_publish(publisher, NULL, NULL, NULL, &error), &error);
}

static void echo(warren_request *request, void *state) {
    warren_reply(request, warren_message_from_body(warren_request_message(request)));
}

static void publish_reply_and_stick(warren_request *request, void *state) {
    publish();
    publish();
    warren_reply(request, NULL);
    get_stuck();
}

static void await_cancellation(warren_request *request, void *state) {
    tally_add(&stuck);
    assert_eventually(warren_request_is_cancelled(request));
    tally_add(&freed);
    warren_reply(request, NULL);
}

static void count_arrival(warren_delivery *delivery, void *state) {
    tally_add(&arrived);
}

static void open_service(int transport) {
    static const warren_operation operations[] = {
        {"echo", .handler = echo},
        {"stick", .handler = publish_reply_and_stick},
        {"await_cancellation", .handler = await_cancellation},
        {0}};
    warren_error error;
    calling = rig_node(transport, NULL);
    serving = transport == ON_MEMORY ? calling : rig_node(transport, NULL);
    worker = rig_process(serving, "worker");
    publisher = warren_publisher_open(warren_basic(serving), "news", NULL, &error);
    assert_ok(publisher, &error);
    assert_ok(warren_subscriber_open(warren_basic(calling), "news", count_arrival, NULL, &error),
              &error);
    rig_server(worker, "calc", operations, NULL);
    client = rig_client(warren_basic(calling), "calc");
}

static void close_service(void) {
    tally_add(&freed);
    if (serving != calling)
        warren_node_close(serving);
    warren_node_close(calling);
}

static void call(const char *operation) {
    warren_error error;
    warren_message *reply = warren_call(client, operation, NULL, NULL, &error);
    assert_ok(reply, &error);
    warren_message_release(reply);
}

static void call_echo(void) {
    call("echo");
}

/* ---- Without the I/O thread ---- */

static void read_usage(void *usage) {
    getrusage(RUSAGE_THREAD, usage);
}

static long io_thread_sleeps(warren_node *node) {
    struct rusage usage;
    ck_assert(loop_call(&node->loop, read_usage, &usage));
    return usage.ru_nvcsw;
}

/* A timer or a preemption may involve the I/O thread at any time, so callers try until it holds. */
static bool io_thread_sleeps_through(warren_node *node, void (*step)(void)) {
    const long before = io_thread_sleeps(node);
    for (int i = 0; i < RUN; i++)
        step();
    return io_thread_sleeps(node) - before < RUN / 2;
}

START_TEST(a_lone_call_wakes_the_io_thread_at_neither_end) {
    open_service(_i);
    assert_eventually(io_thread_sleeps_through(calling, call_echo));
    assert_eventually(io_thread_sleeps_through(serving, call_echo));
}

static void publish_and_await_arrival(void) {
    const long before = tally_count(&arrived);
    publish();
    tally_await(&arrived, before + 1);
}

START_TEST(a_message_in_memory_needs_no_third_thread) {
    open_service(ON_MEMORY);
    assert_eventually(io_thread_sleeps_through(calling, publish_and_await_arrival));
}

static void read_clock_id(void *id) {
    pthread_getcpuclockid(pthread_self(), id);
}

static bool is_idle_for_a_glance(clockid_t thread) {
    struct timespec before;
    struct timespec after;
    clock_gettime(thread, &before);
    usleep(GLANCE_MS * 1000);
    clock_gettime(thread, &after);
    return before.tv_sec == after.tv_sec && before.tv_nsec == after.tv_nsec;
}

START_TEST(both_threads_of_an_idle_worker_use_no_cpu) {
    open_service(_i);
    clockid_t control = 0;
    clockid_t io = 0;
    ck_assert(warren_process_post(worker, read_clock_id, &control, NULL));
    ck_assert(loop_call(&serving->loop, read_clock_id, &io));
    rig_catch_up(worker);
    call_echo();
    assert_eventually(is_idle_for_a_glance(control));
    assert_eventually(is_idle_for_a_glance(io));
}

/* ---- Behind a stuck thread ---- */

START_TEST(what_a_handler_sent_goes_out_while_it_is_stuck) {
    open_service(_i);
    for (int i = 0; i < RUN; i++)
        call_echo();
    call("stick");
    tally_await(&arrived, 2);
}

START_TEST(a_cancellation_reaches_a_handler_whose_thread_was_polling) {
    open_service(_i);
    for (int i = 0; i < RUN; i++)
        call_echo();
    warren_future *future = warren_call_future(client, "await_cancellation", NULL, NULL, NULL);
    tally_await(&stuck, 1);
    ck_assert(warren_future_cancel(future));
    tally_await(&freed, 1);
    warren_future_release(future);
}

static atomic_bool is_in_signal_handler;
static atomic_bool may_leave_signal_handler;

static void stay_in_signal_handler(int number) {
    is_in_signal_handler = true;
    while (!may_leave_signal_handler)
        nanosleep(&(struct timespec){.tv_nsec = NS_PER_MS}, NULL);
}

static void *wait_for(void *future) {
    warren_future_wait(future, PATIENCE_MS, NULL);
    return NULL;
}

START_TEST(a_signal_handler_that_interrupts_the_polling_thread_holds_up_nothing) {
    open_service(ON_RABBITMQ);
    warren_process *idle = rig_idle_process(serving, "idle");
    rig_server(idle, "silent", (const warren_operation[]){{"echo", .handler = echo}, {0}}, NULL);
    warren_node *node = rig_node(ON_RABBITMQ, NULL);
    warren_future *unanswered =
        warren_call_future(rig_client(warren_basic(node), "silent"), "echo", NULL, NULL, NULL);
    client = rig_client(warren_basic(node), "calc");
    call_echo();
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, wait_for, unanswered), 0);
    clockid_t clock = 0;
    pthread_getcpuclockid(thread, &clock);
    assert_eventually(node->loop.has_poller && is_idle_for_a_glance(clock));
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = stay_in_signal_handler}, NULL);
    pthread_kill(thread, SIGUSR1);
    assert_eventually(is_in_signal_handler);
    call_echo();
    may_leave_signal_handler = true;
    warren_future_cancel(unanswered);
    pthread_join(thread, NULL);
    warren_future_release(unanswered);
    warren_node_close(node);
}

/* ---- On the program's threads ---- */

START_TEST(a_write_to_a_broken_socket_raises_no_signal) {
    open_service(ON_RABBITMQ);
    signal(SIGPIPE, SIG_DFL);
    call_echo();
    /* With the loop's lock and no post, the I/O thread stays asleep, so this thread writes. */
    pthread_mutex_lock(&calling->loop.lock);
    shutdown(LIST_FIRST(&calling->loop.sockets.watches)->descriptor, SHUT_WR);
    pthread_mutex_unlock(&calling->loop.lock);
    warren_message_release(warren_call(client, "echo", NULL, NULL, NULL));
    assert_eventually(warren_node_get_stats(calling).connections == 2);
}

START_TEST(a_body_over_the_file_size_limit_raises_no_signal) {
    enum { LARGE = 1 << 20 };
    open_service(ON_RABBITMQ);
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    const struct rlimit before = limit;
    limit.rlim_cur = LARGE / 2;
    setrlimit(RLIMIT_FSIZE, &limit);
    struct spool spool = {0};
    warren_error error;
    const warren_message *message = spool_open(&spool, LARGE, 1, &error);
    setrlimit(RLIMIT_FSIZE, &before);
    ck_assert_ptr_null(message);
    assert_error(&error, WARREN_NO_RESOURCE, "too large");
}

static pthread_mutex_t program_lock = PTHREAD_MUTEX_INITIALIZER;
static struct tally destroyed;

static void destroy_under_lock(warren_attachment *attachment) {
    pthread_mutex_lock(&program_lock);
    pthread_mutex_unlock(&program_lock);
    tally_add(&destroyed);
}

START_TEST(an_attachment_is_not_destroyed_under_a_lock_that_its_sender_holds) {
    static warren_attachment attachments[RUN];
    open_service(ON_MEMORY);
    warren_publisher *unheard = warren_publisher_open(warren_basic(calling), "unheard", NULL, NULL);
    for (int i = 0; i < RUN; i++) {
        warren_message *message = warren_message_from_text("x");
        attachments[i].destroy = destroy_under_lock;
        warren_message_attach(message, &attachments[i]);
        pthread_mutex_lock(&program_lock);
        ck_assert(warren_publish(unheard, NULL, message, NULL, NULL));
        pthread_mutex_unlock(&program_lock);
        tally_await(&destroyed, i + 1);
        usleep(1000); /* For the I/O thread to fall asleep. */
    }
}

START_TEST(a_child_that_stops_an_inherited_process_does_not_wake_the_parent) {
    open_service(ON_RABBITMQ);
    clockid_t control = 0;
    ck_assert(warren_process_post(worker, read_clock_id, &control, NULL));
    rig_catch_up(worker);
    assert_eventually(is_idle_for_a_glance(control) && serving->loop.has_poller);
    const pid_t child = fork();
    if (child == 0) {
        warren_process_stop(worker);
        raise(SIGKILL);
    }
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    struct pollfd interrupt = {serving->loop.sockets.interrupt, POLLIN};
    ck_assert_int_eq(poll(&interrupt, 1, 0), 0);
}

static void *call_without_borrowing(void *unused) {
    for (int i = 0; i < RUN; i++)
        call_echo();
    return NULL;
}

START_TEST(a_thread_with_a_small_stack_can_call) {
    open_service(_i);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, &attributes, call_without_borrowing, NULL), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

static void call_and_publish_at_random(int index, void *published) {
    uint64_t seed = (uint64_t)index + 1;
    for (int i = 0; i < 10 * RUN; i++) {
        const uint32_t choice = test_random(&seed, 4);
        if (choice == 0) {
            usleep(test_random(&seed, 1500));
        } else if (choice == 1) {
            publish();
            tally_await(&arrived, tally_add(published));
        } else {
            call_echo();
        }
    }
}

START_TEST(no_wake_up_is_lost_among_many_waiting_threads) {
    open_service(_i);
    struct tally published = {0};
    run_on_threads(CALLERS, call_and_publish_at_random, &published);
    ck_assert_int_eq(tally_count(&arrived), tally_count(&published));
}

Suite *test_suite(void) {
    Suite *suite = suite_create("borrowed loop");
    TCase *tests = test_case(suite, "borrowing");
    tcase_add_checked_fixture(tests, NULL, close_service);
    add_on_both_transports(tests, a_lone_call_wakes_the_io_thread_at_neither_end);
    tcase_add_test(tests, a_message_in_memory_needs_no_third_thread);
    add_on_both_transports(tests, both_threads_of_an_idle_worker_use_no_cpu);
    add_on_both_transports(tests, what_a_handler_sent_goes_out_while_it_is_stuck);
    add_on_both_transports(tests, a_cancellation_reaches_a_handler_whose_thread_was_polling);
    tcase_add_test(tests, a_signal_handler_that_interrupts_the_polling_thread_holds_up_nothing);
    tcase_add_test(tests, a_write_to_a_broken_socket_raises_no_signal);
    tcase_add_test(tests, a_body_over_the_file_size_limit_raises_no_signal);
    tcase_add_test(tests, an_attachment_is_not_destroyed_under_a_lock_that_its_sender_holds);
    tcase_add_test(tests, a_child_that_stops_an_inherited_process_does_not_wake_the_parent);
    add_on_both_transports(tests, a_thread_with_a_small_stack_can_call);
    add_on_both_transports(tests, no_wake_up_is_lost_among_many_waiting_threads);
    return suite;
}
