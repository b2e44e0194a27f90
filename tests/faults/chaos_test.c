/* Numbered messages and calls through seeded random faults. The long run also kills its broker. */
#include "core/block_cache.h"
#include "core/clock.h"
#include "support/broker.h"
#include "support/outage.h"
#include "support/roll.h"
#include "support/shortcuts.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    SEED = 20240229,
    CALLS_PER_ROUND = 10,
    LONGEST_FAULT_MS = 100,
    ROUNDS_PER_KILL = 25,
    TIMEOUT_MS = 4 * PATIENCE_MS,
    MOST_GROWTH = 1 << 20, /* Each thread also keeps a varying few blocks of its own. */
    LONG_RUN_SECONDS = 1800,
};

enum side { SENDER, WORKER, OTHER_WORKER, SIDE_COUNT };
enum fault { CUT, REFUSE, STALL, STALL_AND_CUT, SPLIT_AND_CUT, PAUSE, REOPEN, FAULT_COUNT };

static struct {
    uint64_t seed;
    long round, messages_per_round, kills;
    struct broker *broker; /* NULL in the short run. */
    struct proxy *proxies[SIDE_COUNT];
    warren_node *nodes[SIDE_COUNT];
    warren_subscriber *subscribers[SIDE_COUNT];
    warren_publisher *publisher;
    warren_rpc_client *client;
    struct roll roll;
    struct tally calls, answers;
} chaos = {.seed = SEED};

/* A sanitizer has an allocator of its own, which mallinfo2 does not see. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

static long bytes_in_use(void) {
    blocks_trim();
    if (__sanitizer_get_current_allocated_bytes)
        return (long)__sanitizer_get_current_allocated_bytes();
    const struct mallinfo2 heap = mallinfo2();
    return (long)(heap.uordblks + heap.hblkhd);
}

static long descriptors_in_use(void) {
    DIR *folder = opendir("/proc/self/fd");
    ck_assert_ptr_nonnull(folder);
    long count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void let_time_pass(void) {
    const long ms = test_random(&chaos.seed, LONGEST_FAULT_MS);
    nanosleep(&(struct timespec){.tv_nsec = ms * NS_PER_MS}, NULL);
}

static void subscribe(enum side side) {
    const warren_subscriber_options options = {
        .queue_name = "work", .state = &chaos.roll, .prefetch = 256};
    chaos.subscribers[side] = subscribe_with(chaos.nodes[side], "n", roll_note, &options);
}

static void disturb_subscriber(enum side side, enum fault fault) {
    if (fault == REOPEN) {
        warren_subscriber_close(chaos.subscribers[side]);
        subscribe(side);
        return;
    }
    warren_listener_pause(warren_subscriber_listener(chaos.subscribers[side]));
    let_time_pass();
    proxy_cut(chaos.proxies[side]);
    warren_listener_resume(warren_subscriber_listener(chaos.subscribers[side]));
}

static void disturb_link(struct proxy *proxy, enum fault fault) {
    if (fault == REFUSE) {
        proxy_refuse(proxy, true);
        proxy_cut(proxy);
    } else if (fault == STALL || fault == STALL_AND_CUT) {
        proxy_stall(proxy, PROXY_TO_BROKER + test_random(&chaos.seed, PROXY_BOTH));
    } else if (fault == SPLIT_AND_CUT) {
        proxy_split(proxy, 1 + test_random(&chaos.seed, 50));
    }
    let_time_pass();
    if (fault != REFUSE && fault != STALL)
        proxy_cut(proxy);
    proxy_refuse(proxy, false);
    proxy_stall(proxy, PROXY_NEITHER);
    proxy_split(proxy, 0);
}

static void count_answer(warren_message *result, const warren_error *error, void *state) {
    if (error)
        ck_abort_msg("in round %ld: %s", chaos.round, error->message);
    tally_add(&chaos.answers);
}

static void make_calls(void) {
    for (int i = 0; i < CALLS_PER_ROUND; i++) {
        tally_add(&chaos.calls);
        ck_assert(warren_call_async(chaos.client, "ask", NULL, NULL, count_answer, NULL, NULL));
    }
}

static void await_answers(void) {
    ck_assert(tally_reaches(&chaos.answers, tally_count(&chaos.calls), TIMEOUT_MS));
}

static void bring_a_fault(void) {
    if (chaos.broker && chaos.round % ROUNDS_PER_KILL == ROUNDS_PER_KILL - 1) {
        broker_kill(chaos.broker, 1);
        broker_start(chaos.broker, 1);
        chaos.kills++;
        return;
    }
    make_calls();
    const enum fault fault = test_random(&chaos.seed, FAULT_COUNT);
    if (fault >= PAUSE)
        disturb_subscriber(WORKER + test_random(&chaos.seed, 2), fault);
    else
        disturb_link(chaos.proxies[test_random(&chaos.seed, SIDE_COUNT)], fault);
}

static void play_part(int index, void *state) {
    if (index == 0) {
        /* It strikes in the thick of the round's messages. */
        const long moment = chaos.round * chaos.messages_per_round +
                            test_random(&chaos.seed, (uint32_t)chaos.messages_per_round / 2);
        assert_eventually(chaos.roll.handled >= moment);
        bring_a_fault();
    }
    for (long i = 0; index == 1 && i < chaos.messages_per_round; i++)
        roll_publish(&chaos.roll, chaos.publisher);
}

/* On a quorum queue, any worker may open a second connection for the copies that it returns. */
static bool may_add_connection(enum side side) {
    return side != SENDER && side != OTHER_WORKER && !chaos.broker &&
           test_defaults_to_quorum(ON_RABBITMQ);
}

static bool has_its_connections(enum side side) {
    const long open = proxy_counts(chaos.proxies[side]).open;
    return open == 1 + (side == OTHER_WORKER) || (open == 2 && may_add_connection(side));
}

/* Ends with nothing under way, so that what is in use can be compared. */
static void play_until(long last_round) {
    for (; chaos.round < last_round; chaos.round++) {
        /* Requests are not persistent, so none may be at a broker that is killed. */
        if (chaos.round % ROUNDS_PER_KILL == ROUNDS_PER_KILL - 1)
            await_answers();
        run_on_threads(2, play_part, NULL);
    }
    ck_assert_int_eq(roll_await_missing(&chaos.roll), 0);
    await_answers();
    for (enum side side = SENDER; side < SIDE_COUNT; side++)
        assert_eventually(warren_node_get_state(chaos.nodes[side], NULL) == WARREN_NODE_CONNECTED &&
                          has_its_connections(side));
}

static void set_up(const char *url) {
    static const warren_operation operations[] = {{.name = "ask", .handler = agree}, {0}};
    for (enum side side = SENDER; side < SIDE_COUNT; side++) {
        chaos.proxies[side] = proxy_open(url);
        chaos.nodes[side] =
            eager_node(proxy_url(chaos.proxies[side]),
                       &(warren_node_options){.log_level = WARREN_LOG_ERROR,
                                              .separate_publishing = side == OTHER_WORKER});
        if (side == SENDER)
            continue;
        subscribe(side);
        rig_server(warren_basic(chaos.nodes[side]), "oracle", operations, NULL);
    }
    chaos.publisher = numbers_publisher(
        chaos.nodes[SENDER], "n",
        &(warren_publisher_options){.persistent = true, .timeout_ms = TIMEOUT_MS});
    chaos.client =
        warren_rpc_client_open(warren_basic(chaos.nodes[SENDER]), "oracle",
                               &(warren_rpc_client_options){.timeout_ms = TIMEOUT_MS}, NULL);
}

static void run(const char *url, long rounds, long messages) {
    chaos.messages_per_round = messages / rounds;
    roll_init(&chaos.roll, messages);
    set_up(url);
    play_until(rounds / 5);
    const long bytes = bytes_in_use();
    long descriptors = descriptors_in_use();
    for (enum side side = SENDER; side < SIDE_COUNT; side++)
        if (may_add_connection(side) && proxy_counts(chaos.proxies[side]).open == 1)
            descriptors += 3; /* The node's socket, and the proxy's two. */
    play_until(rounds);
    ck_assert_int_eq(chaos.roll.confirmed, messages);
    ck_assert_int_eq(chaos.roll.handled, messages);
    assert_eventually(bytes_in_use() < bytes + MOST_GROWTH && descriptors_in_use() <= descriptors);
    printf("%ld messages and %ld calls through %ld faults, %ld of them kills: %ld lost, %ld "
           "duplicates; heap %ld KiB, then %ld KiB; %ld descriptors, then %ld\n",
           messages, tally_count(&chaos.answers), rounds, chaos.kills,
           messages - chaos.roll.handled, (long)chaos.roll.duplicates, bytes >> 10,
           bytes_in_use() >> 10, descriptors, descriptors_in_use());
    fflush(stdout);
    for (enum side side = SENDER; side < SIDE_COUNT; side++) {
        warren_node_close(chaos.nodes[side]);
        proxy_close(chaos.proxies[side]);
    }
    roll_destroy(&chaos.roll);
}

START_TEST(nothing_is_lost_in_a_few_faults) {
    run(test_url(ON_RABBITMQ), 20, 20000);
}

START_TEST(none_of_a_million_messages_is_lost_and_nothing_grows) {
    chaos.broker = broker_open(NULL);
    run(broker_url(chaos.broker, 1), 200, 1000000);
    broker_close(chaos.broker);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("chaos");
    tcase_add_test(test_case(suite, "short"), nothing_is_lost_in_a_few_faults);
    if (getenv("WARREN_TEST_LONG")) {
        TCase *tests = test_case(suite, "long");
        tcase_set_timeout(tests, LONG_RUN_SECONDS);
        tcase_add_test(tests, none_of_a_million_messages_is_lost_and_nothing_grows);
    }
    return suite;
}
