/* Three workers make transfers between accounts while programs are killed, and while the broker and
 * the database are cut off and restarted. Each transfer and each event must count exactly once. */
#include "core/clock.h"
#include "database/bank/client.h"
#include "database/bank/names.h"
#include "database/bank/programs.h"
#include "database/bank/servers.h"
#include "support/proxy.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_FAULTS = 512, POLL_MS = 10, STUCK_MS = 3 * PATIENCE_MS, LONG_RUN_SECONDS = 1700 };
enum { FIRST_GRACE_MS = 125, RECONNECT_MAX_MS = 200, DEFAULT_SEED = 1, DECIMAL = 10 };

enum fault {
    KILL_WORKER,
    KILL_RELAY,
    KILL_EVENT_CONSUMER,
    CUT_BROKER,
    CUT_DATABASE,
    KILL_BROKER,
    RESTART_BROKER,
    KILL_DATABASE,
    RESTART_DATABASE,
    FAULT_KINDS,
};

struct plan {
    long transfers;
    /* How many are sent ahead of those that are committed. Fewer than lie between two faults, so
     * that the workers must recover from each. */
    long window;
    bool has_private_servers;
    int faults[FAULT_KINDS];
};

struct run {
    const struct plan *plan;
    uint64_t seed;
    struct servers servers;
    warren_node *node;
    struct client *client;
    int struck[FAULT_KINDS];
};

/* ---- The database ---- */

static void create_accounts(struct store store) {
    store_run(store, "CREATE TABLE accounts (id BIGINT PRIMARY KEY, balance BIGINT DEFAULT 0, "
                     "debits BIGINT DEFAULT 0, redeliveries BIGINT DEFAULT 0)");
    store_run(store, "CREATE TABLE events (transfer BIGINT PRIMARY KEY, times BIGINT, "
                     "redeliveries BIGINT)");
    store_run(store,
              "WITH RECURSIVE ids (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM ids WHERE id < %d)"
              " INSERT INTO accounts (id) SELECT id FROM ids",
              ACCOUNT_COUNT - 1);
}

static long query(const struct run *run, const char *text) {
    return store_integer(run->servers.store, "%s", text);
}

static long transfers_made(const struct run *run) {
    return query(run, "SELECT sum(debits) FROM accounts");
}

/* ---- Faults ---- */

/* Returns how many there are. */
static int shuffle_faults(struct run *run, enum fault faults[MOST_FAULTS]) {
    int count = 0;
    for (enum fault kind = 0; kind < FAULT_KINDS; kind++) {
        for (int i = 0; i < run->plan->faults[kind]; i++) {
            ck_assert_int_lt(count, MOST_FAULTS);
            const uint32_t place = test_random(&run->seed, (uint32_t)count + 1);
            faults[count++] = faults[place];
            faults[place] = kind;
        }
    }
    return count;
}

static void strike(struct run *run, enum fault fault) {
    switch (fault) {
    case KILL_WORKER:
        programs_kill((int)test_random(&run->seed, WORKER_COUNT));
        break;
    case KILL_RELAY:
        programs_kill(WORKER_COUNT + (int)test_random(&run->seed, RELAY_COUNT));
        break;
    case KILL_EVENT_CONSUMER:
        programs_kill(EVENT_CONSUMER);
        break;
    case CUT_BROKER:
        servers_cut_broker(&run->servers, &run->seed);
        break;
    case CUT_DATABASE:
        servers_cut_database(&run->servers, &run->seed);
        break;
    case KILL_BROKER:
    case RESTART_BROKER:
        servers_restart_broker(&run->servers, fault == KILL_BROKER);
        break;
    default:
        servers_restart_database(&run->servers, fault == KILL_DATABASE);
    }
    run->struck[fault]++;
}

/* ---- Progress ---- */

/* Waits for as long as `remaining` keeps changing, until it is 0 or less. */
static void await_none(struct run *run, long (*remaining)(struct run *run, long goal), long goal,
                       const char *what) {
    instant give_up = NEVER;
    for (long before = 0, now = 0; (now = remaining(run, goal)) > 0; before = now) {
        if (now != before)
            give_up = clock_after_ms(STUCK_MS);
        if (clock_now() > give_up) {
            programs_print_logs();
            ck_abort_msg("stuck with %ld %s", now, what);
        }
        programs_supervise();
        poll(NULL, 0, POLL_MS);
    }
}

/* It keeps the window full, so that the next fault meets work in flight. */
static long transfers_to_make(struct run *run, long goal) {
    const long made = transfers_made(run);
    client_send(run->client, made + run->plan->window);
    return goal - made;
}

static long outcomes_to_come(struct run *run, long unused) {
    return client_pending(run->client);
}

static long messages_queued(const struct run *run) {
    const long lengths[] = {rig_queue_length(run->node, "q." TRANSFERS_QUEUE),
                            rig_queue_length(run->node, "rpc." BANK_SERVICE),
                            rig_queue_length(run->node, "q." EVENTS_QUEUE)};
    ck_assert(lengths[0] >= 0 && lengths[1] >= 0 && lengths[2] >= 0);
    return lengths[0] + lengths[1] + lengths[2];
}

static long rows_and_messages(struct run *run, long unused) {
    return query(run, "SELECT count(*) FROM warren_outbox WHERE error IS NULL") +
           messages_queued(run);
}

static long events_to_count(struct run *run, long goal) {
    return goal - query(run, "SELECT count(*) FROM events");
}

static void start_programs(const struct run *run) {
    programs_start(proxy_url(run->servers.broker_proxy), run->servers.address);
}

static void make_transfers(struct run *run) {
    enum fault faults[MOST_FAULTS] = {0};
    const int count = shuffle_faults(run, faults);
    for (int i = 0; i <= count; i++) {
        await_none(run, transfers_to_make, run->plan->transfers * (i + 1) / (count + 1),
                   "transfers to make");
        if (i < count)
            strike(run, faults[i]);
    }
}

/* A program that stops returns the copies that it still holds, and those must be handled too. The
 * broker does not say how many a consumer holds, and the check for crashes delays redeliveries. So
 * each further round gives the programs twice as long. */
static void drain(struct run *run) {
    await_none(run, outcomes_to_come, 0, "replies or confirms to come");
    assert_eventually(warren_node_get_state(run->node, NULL) == WARREN_NODE_CONNECTED);
    for (int grace_ms = FIRST_GRACE_MS;; grace_ms *= 2) {
        await_none(run, rows_and_messages, 0, "rows or messages that wait");
        await_none(run, events_to_count, run->plan->transfers, "events to count");
        programs_stop();
        if (rows_and_messages(run, 0) == 0)
            return;
        ck_assert_msg(grace_ms < PATIENCE_MS, "some messages are never settled");
        start_programs(run);
        poll(NULL, 0, grace_ms);
    }
}

/* ---- The outcome ---- */

static bool fail_on_dead_letter(const warren_dead_letter *letter, void *state) {
    ck_abort_msg("%s has a dead letter: %s", letter->queue, letter->reason);
}

static void assert_no_dead_letters(warren_node *node, const char *name) {
    warren_error error = {0};
    assert_ok(warren_dead_letters_list(node, name, fail_on_dead_letter, NULL, &error) ||
                  error.kind == WARREN_NOT_FOUND,
              &error);
}

static void assert_exact(const struct run *run) {
    const long transfers = run->plan->transfers;
    for (int account = 0; account < ACCOUNT_COUNT; account++)
        ck_assert_int_eq(store_integer(run->servers.store,
                                       "SELECT balance FROM accounts WHERE id = %d", account),
                         client_expected_balance(run->client, account));
    ck_assert_int_eq(transfers_made(run), transfers);
    ck_assert_int_eq(query(run, "SELECT count(*) FROM events WHERE times = 1"), transfers);
    ck_assert_int_eq(query(run, "SELECT count(*) FROM events"), transfers);
    ck_assert_int_eq(query(run, "SELECT max(transfer) FROM events"), transfers - 1);
    ck_assert_int_eq(query(run, "SELECT count(*) FROM warren_outbox"), 0);
    assert_no_dead_letters(run->node, TRANSFERS_QUEUE);
    assert_no_dead_letters(run->node, BANK_SERVICE);
    assert_no_dead_letters(run->node, EVENTS_QUEUE);
}

/* The handlers see only the redeliveries that had not been committed. */
static void report_faults(const struct run *run, uint64_t seed, instant start) {
    const int *struck = run->struck;
    const struct client_counts counts = client_counts(run->client);
    const long transfers = query(run, "SELECT sum(redeliveries) FROM accounts");
    const long events = query(run, "SELECT sum(redeliveries) FROM events");
    printf("%s, seed %" PRIu64 ": %ld transfers, %ld copies and %ld refusals in %" PRId64 " s; "
           "kills of workers %d, relays %d, the consumer %d; broker cuts %d, restarts %d; "
           "database cuts %d, restarts %d; redelivered %ld transfers and %ld events; "
           "relays repeated %ld events\n",
           run->servers.engine == ON_SQLITE ? "SQLite" : "PostgreSQL", seed, run->plan->transfers,
           counts.copies, counts.refusals, (clock_now() - start) / NS_PER_SECOND,
           struck[KILL_WORKER], struck[KILL_RELAY], struck[KILL_EVENT_CONSUMER], struck[CUT_BROKER],
           struck[KILL_BROKER] + struck[RESTART_BROKER], struck[CUT_DATABASE],
           struck[KILL_DATABASE] + struck[RESTART_DATABASE], transfers, events,
           counts.repeated_events);
    fflush(stdout);
    ck_assert_mem_eq(struck, run->plan->faults, sizeof run->struck);
    ck_assert_int_gt(counts.copies, 0);
    ck_assert_int_gt(transfers + events, 0);
    if (run->plan->has_private_servers) /* A short run has too few faults to be sure of each. */
        ck_assert(transfers > 0 && events > 0 && counts.repeated_events > 0);
}

static void run_bank(int engine, const struct plan *plan) {
    const char *chosen = getenv("WARREN_TEST_SEED");
    const uint64_t seed = chosen ? strtoull(chosen, NULL, DECIMAL) : DEFAULT_SEED;
    struct run run = {.plan = plan, .seed = ~seed};
    servers_open(&run.servers, engine, plan->has_private_servers);
    create_accounts(run.servers.store);
    start_programs(&run);
    run.node = rig_node_at(proxy_url(run.servers.broker_proxy),
                           &(warren_node_options){.reconnect_max_ms = RECONNECT_MAX_MS});
    run.client = client_open(run.node, plan->transfers, seed);

    const instant start = clock_now();
    make_transfers(&run);
    drain(&run);
    report_faults(&run, seed, start);
    assert_exact(&run);

    warren_node_close(run.node);
    client_free(run.client);
    servers_close(&run.servers);
}

/* The shared PostgreSQL may not be restarted. */
START_TEST(each_transfer_counts_once_in_a_few_faults) {
    const struct plan plan = {
        .transfers = 1000,
        .window = 50,
        .faults = {[KILL_WORKER] = 6,
                   [KILL_RELAY] = 2,
                   [KILL_EVENT_CONSUMER] = 2,
                   [CUT_BROKER] = 2,
                   [CUT_DATABASE] = 2,
                   [KILL_DATABASE] = _i == ON_SQLITE},
    };
    run_bank(_i, &plan);
}
END_TEST

START_TEST(each_of_100000_transfers_counts_once_in_hundreds_of_faults) {
    static const struct plan plan = {
        .transfers = 100000,
        .window = 300,
        .has_private_servers = true,
        .faults = {[KILL_WORKER] = 140,
                   [KILL_RELAY] = 60,
                   [KILL_EVENT_CONSUMER] = 30,
                   [CUT_BROKER] = 10,
                   [CUT_DATABASE] = 10,
                   [KILL_BROKER] = 2,
                   [RESTART_BROKER] = 1,
                   [KILL_DATABASE] = 3,
                   [RESTART_DATABASE] = 1},
    };
    run_bank(_i, &plan);
}
END_TEST

static void add_long_run(Suite *suite, const char *name, int engine) {
    TCase *tests = test_case(suite, name);
    tcase_set_timeout(tests, LONG_RUN_SECONDS);
    tcase_add_loop_test(tests, each_of_100000_transfers_counts_once_in_hundreds_of_faults, engine,
                        engine + 1);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("transfers");
    add_on_both_databases(test_case(suite, "short"), each_transfer_counts_once_in_a_few_faults);
    if (getenv("WARREN_TEST_LONG")) {
        add_long_run(suite, "long-sqlite", ON_SQLITE);
        add_long_run(suite, "long-postgres", ON_POSTGRES);
    }
    return suite;
}
