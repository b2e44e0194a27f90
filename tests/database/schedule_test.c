/* Schedules on a real database: shared slots, missed slots, failures, clocks and closing. */
#include "core/container.h"
#include "database/store.h"
#include "schedule_plan.h"
#include "support/proxy.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <warren/extension.h>

enum { OFTEN_MS = 10, MOST_WORKERS = 3 };

#define DAY_MS INT64_C(86400000)
#define YEAR_MS (365 * DAY_MS)

struct worker {
    warren_process *process;
    struct store store;
    warren_database *database;
    warren_schedule *_Atomic schedule;
};

static warren_error error;
static warren_node *node;
static struct store observer;
static struct worker workers[MOST_WORKERS];
static struct tally calls;
static struct tally go_on;

/* ---- The system clock, which a test can set ---- */

static _Atomic(int64_t) clock_shift_s;

int clock_gettime(clockid_t clock, struct timespec *time) { /* NOLINT(*-parameter-name) */
    const int status = (int)syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME)
        time->tv_sec += clock_shift_s;
    return status;
}

static int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* ---- Workers ---- */

static void create_effects(int engine) {
    observer = store_open(engine);
    store_run(observer, "CREATE TABLE effects (slot BIGINT)");
}

static void attach(struct worker *worker, struct store store) {
    worker->process = rig_process(node, "worker");
    worker->store = store;
    worker->database =
        store_attach(store, worker->process, &(warren_database_options){.without_relay = true});
}

static void open_workers(int engine, int count) {
    node = rig_node(ON_MEMORY, NULL);
    create_effects(engine);
    for (int i = 0; i < count; i++)
        attach(&workers[i], store_open(engine));
}

static void start(struct worker *worker, warren_schedule_job *job,
                  warren_schedule_options options) {
    options.state = worker;
    worker->schedule = warren_schedule_open(worker->database, "it's", job, &options, &error);
    assert_ok(worker->schedule, &error);
}

static void stop_workers(void) {
    warren_node_close(node);
    node = NULL;
}

static void close_all(void) {
    stop_workers();
    for (int i = 0; i < MOST_WORKERS; i++)
        store_close(workers[i].store);
    store_close(observer);
}

/* As an earlier worker would have left it. */
static void insert_row(const char *timetable, int64_t done_until_ms) {
    store_run(observer,
              "INSERT INTO warren_schedules (name, timetable, done_until) "
              "VALUES ('it''s', '%s', %" PRId64 ")",
              timetable, done_until_ms);
}

static long effects(const char *expression) {
    return store_integer(observer, "SELECT %s FROM effects", expression);
}

static long column(const char *name) {
    return store_integer(observer, "SELECT %s FROM warren_schedules", name);
}

/* A yearly slot is so rare that none comes during a test. */
static int64_t latest_yearly_slot(void) {
    return now_ms() / YEAR_MS * YEAR_MS;
}

/* Leaves three slots missed, and returns options with the same interval. */
static warren_schedule_options miss_three_slots(warren_missed_slots missed) {
    insert_row("every 31536000000 ms", latest_yearly_slot() - 3 * YEAR_MS);
    return (warren_schedule_options){.every_ms = YEAR_MS, .missed = missed, .retry_delay_ms = 1};
}

static void await_latest_slot(void) {
    assert_eventually(column("done_until") == latest_yearly_slot());
}

static void assert_one_effect_for_each_slot(void) {
    ck_assert_int_eq(effects("count(*) - count(DISTINCT slot)"), 0);
    ck_assert_int_eq(effects("max(slot) - min(slot)"), (effects("count(*)") - 1) * OFTEN_MS);
    ck_assert_int_eq(effects("max(slot % 10)"), 0);
}

/* ---- Jobs ---- */

static const warren_schedule_options each_slot = {.every_ms = OFTEN_MS,
                                                  .missed = WARREN_MISSED_RUN_EACH};

static bool record(int64_t slot_ms, void *state, warren_error *failure) {
    const bool is_done =
        store_try(store_current(), "INSERT INTO effects VALUES (%" PRId64 ")", slot_ms);
    tally_add(&calls);
    return is_done;
}

static bool record_and_fail(int64_t slot_ms, void *state, warren_error *failure) {
    record(slot_ms, state, failure);
    return warren_error_set(failure, 500, NULL, "out of ink \xff");
}

static bool fail_twice(int64_t slot_ms, void *state, warren_error *failure) {
    return record(slot_ms, state, failure) && tally_count(&calls) > 2;
}

static bool record_and_wait(int64_t slot_ms, void *state, warren_error *failure) {
    const bool is_done = record(slot_ms, state, failure);
    tally_await(&go_on, 1);
    return is_done;
}

/* ---- Slots ---- */

START_TEST(each_slot_has_one_effect_among_several_workers) {
    open_workers(_i, MOST_WORKERS);
    const int64_t opened_ms = now_ms();
    for (int i = 0; i < MOST_WORKERS; i++)
        start(&workers[i], record, each_slot);
    for (int i = 0; i < MOST_WORKERS; i++) {
        tally_await(&calls, tally_count(&calls) + 5);
        warren_schedule_close(workers[i].schedule);
    }
    assert_one_effect_for_each_slot();
    ck_assert_int_eq(effects("count(*)"), tally_count(&calls));
    ck_assert_int_eq(effects("max(slot)"), column("done_until"));
    ck_assert_int_le(effects("max(slot)"), now_ms());
    ck_assert_int_gt(effects("min(slot)"), opened_ms - OFTEN_MS);
    close_all();
}
END_TEST

static bool die_in_the_third(int64_t slot_ms, void *state, warren_error *failure) {
    if (record(slot_ms, state, failure) && tally_count(&calls) == 3)
        raise(SIGKILL);
    return true;
}

START_TEST(a_slot_whose_worker_is_killed_has_its_effect_on_another) {
    store_address(_i);
    const pid_t child = fork();
    if (!child) {
        create_effects(_i);
        attach(&workers[0], store_open(_i));
        start(&workers[0], die_in_the_third, each_slot);
        sleep(PATIENCE_MS / 1000);
        _exit(1);
    }
    int status = 0;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    observer = store_open(_i);
    ck_assert_int_eq(effects("count(*)"), 2);
    attach(&workers[0], store_open(_i));
    start(&workers[0], record, each_slot);
    tally_await(&calls, 3);
    warren_process_close(workers[0].process);
    assert_one_effect_for_each_slot();
    close_all();
}
END_TEST

static bool publish_and_fail_twice(int64_t slot_ms, void *state, warren_error *failure) {
    ck_assert(warren_process_is_current(((struct worker *)state)->process));
    return warren_outbox_publish(warren_database_current(), "report", NULL, NULL, failure) &&
           fail_twice(slot_ms, state, failure);
}

START_TEST(only_the_attempt_that_commits_has_effects_and_messages) {
    open_workers(_i, 1);
    start(&workers[0], publish_and_fail_twice, miss_three_slots(WARREN_MISSED_RUN_LATEST));
    await_latest_slot();
    ck_assert_int_eq(tally_count(&calls), 3);
    ck_assert_int_eq(effects("count(*)"), 1);
    ck_assert_int_eq(store_integer(observer, "SELECT count(*) FROM warren_outbox"), 1);
    ck_assert_int_eq(column("sum(attempts) + count(error)"), 0);
    assert_eventually(rig_logged("after attempt 2 of 4: the job returned false") == 1);
    close_all();
}
END_TEST

START_TEST(a_worker_does_not_wait_for_the_job_of_another) {
    open_workers(ON_POSTGRES, 2);
    const warren_schedule_options options = miss_three_slots(WARREN_MISSED_RUN_LATEST);
    start(&workers[0], record_and_wait, options);
    tally_await(&calls, 1);
    start(&workers[1], record, options);
    ck_assert(!tally_reaches(&calls, 2, GLANCE_MS));
    rig_catch_up(workers[1].process);
    tally_add(&go_on);
    await_latest_slot();
    close_all();
    ck_assert_int_eq(tally_count(&calls), 1);
}
END_TEST

/* ---- Missed slots ---- */

START_TEST(by_default_missed_slots_run_once_for_the_latest) {
    open_workers(_i, 1);
    start(&workers[0], record, miss_three_slots(WARREN_MISSED_RUN_LATEST));
    await_latest_slot();
    ck_assert_int_eq(effects("min(slot)"), latest_yearly_slot());
    assert_eventually(rig_logged("the schedule \"it's\" missed its slots from 20") == 1);
    close_all();
}
END_TEST

START_TEST(missed_slots_can_be_skipped) {
    open_workers(_i, 1);
    warren_schedule_options options = miss_three_slots(WARREN_MISSED_SKIP);
    options.grace_ms = 1;
    start(&workers[0], record, options);
    await_latest_slot();
    assert_eventually(rig_logged("missed its slots") == 1);
    close_all();
    ck_assert_int_eq(tally_count(&calls), 0);
}
END_TEST

START_TEST(other_callbacks_run_between_missed_slots) {
    open_workers(_i, 1);
    insert_row("every 10 ms", 0);
    start(&workers[0], record, each_slot);
    tally_await(&calls, 3);
    rig_catch_up(workers[0].process);
    stop_workers();
    ck_assert_int_eq(effects("min(slot)"), OFTEN_MS);
    assert_one_effect_for_each_slot();
    close_all();
}
END_TEST

START_TEST(a_new_schedule_and_a_changed_one_have_no_missed_slots) {
    open_workers(_i, 1);
    const int64_t opened_ms = now_ms();
    start(&workers[0], record,
          (warren_schedule_options){.every_ms = YEAR_MS, .missed = WARREN_MISSED_RUN_EACH});
    assert_eventually(column("done_until") > opened_ms - DAY_MS);
    warren_schedule_close(workers[0].schedule);

    store_run(observer, "UPDATE warren_schedules SET done_until = 0");
    start(&workers[0], record,
          (warren_schedule_options){.cron = "0 3  29 FEB *\n", .time_zone = "Europe/Oslo"});
    assert_eventually(rig_logged("has changed to \"0 3 29 feb * Europe/Oslo\""));
    ck_assert_int_gt(column("done_until"), opened_ms - DAY_MS);
    ck_assert(!tally_reaches(&calls, 1, GLANCE_MS));
    close_all();
}
END_TEST

START_TEST(a_change_warns_only_if_it_discards_a_due_slot_or_a_retry) {
    static const char *const cases[][2] = {
        {"timetable = 'every 1000 ms', done_until = 0", "due from 1970-01-01T00:00:01Z on"},
        {"timetable = '0 3 * * * Europe/Oslo', done_until = 0", "due from 1970-01-01T02:00:00Z on"},
        {"timetable = 'every 5 ms', failed_slot = 5000, retry_at = 1",
         "not retry its slot at 1970-01-01T00:00:05Z"},
        {"timetable = '0 3 29 feb * UTC'", NULL},
    };
    open_workers(_i, 1);
    insert_row("", now_ms());
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        store_run(observer, "UPDATE warren_schedules SET %s", cases[i][0]);
        start(&workers[0], record, (warren_schedule_options){.every_ms = YEAR_MS});
        assert_eventually(rig_logged("has changed to") == (long)i + 1);
        warren_schedule_close(workers[0].schedule);
        assert_eventually(!cases[i][1] || rig_logged(cases[i][1]));
    }
    stop_workers();
    ck_assert_int_eq(rig_logged("has changed, so"), 3);
    close_all();
}
END_TEST

START_TEST(an_old_and_a_new_timetable_share_no_slot_and_the_old_one_can_go_on) {
    open_workers(_i, 2);
    start(&workers[0], record, each_slot);
    tally_await(&calls, 1);
    start(&workers[1], record, (warren_schedule_options){.every_ms = 15});
    assert_eventually(effects("max(slot % 10)") == 5);
    warren_schedule_close(workers[1].schedule);
    tally_await(&calls, tally_count(&calls) + 2);
    stop_workers();
    ck_assert_int_eq(effects("count(*) - count(DISTINCT slot)"), 0);
    ck_assert_str_eq(store_text(observer, "SELECT timetable FROM warren_schedules"), "every 10 ms");
    close_all();
}
END_TEST

START_TEST(the_plan_follows_the_rules_for_missed_and_failed_slots) {
    enum { LATEST = WARREN_MISSED_RUN_LATEST, EACH, SKIP };
    /* The interval is 100 s, and the grace 60 s. Times are in seconds. */
    static const struct {
        int missed;
        int done_until, failed_slot, retry_at, now;
        int action, time, attempt;
    } cases[] = {
        {LATEST, 100, 0, 0, 199, PLAN_WAIT, 200},
        {LATEST, 100, 0, 0, 200, PLAN_RUN, 200, 1},
        {LATEST, 100, 0, 0, 599, PLAN_RUN, 500, 1},
        {LATEST, 500, 0, 0, 300, PLAN_WAIT, 600},
        {EACH, 100, 0, 0, 599, PLAN_RUN, 200, 1},
        {SKIP, 100, 0, 0, 560, PLAN_RUN, 500, 1},
        {SKIP, 100, 0, 0, 561, PLAN_SKIP, 500},
        /* A retry holds later slots up, and is not late until its own time has passed. */
        {LATEST, 199, 200, 350, 349, PLAN_WAIT, 350},
        {LATEST, 199, 200, 350, 410, PLAN_RUN, 200, 3},
        {SKIP, 199, 200, 370, 370, PLAN_RUN, 200, 3},
        {LATEST, 199, 200, 350, 411, PLAN_RUN, 400, 1},
        {LATEST, 199, 200, 201, 299, PLAN_RUN, 200, 3},
        {SKIP, 199, 200, 201, 299, PLAN_SKIP, 200},
        {EACH, 199, 200, 9000, 250, PLAN_RUN, 200, 3},
        /* The slot before was given up. */
        {LATEST, 200, 200, 0, 300, PLAN_RUN, 300, 1},
    };
    const int64_t second = 1000;
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        struct schedule_rules rules;
        const warren_schedule_options options = {.every_ms = 100000,
                                                 .missed = (warren_missed_slots)cases[i].missed};
        assert_ok(schedule_rules_init(&rules, &options, &error), &error);
        const struct schedule_row row = {cases[i].done_until * second,
                                         cases[i].failed_slot * second,
                                         cases[i].failed_slot ? 2 : 0, cases[i].retry_at * second};
        const struct schedule_plan plan = schedule_plan(&rules, &row, cases[i].now * second);
        ck_assert_msg((int)plan.action == cases[i].action &&
                          plan.time_ms == cases[i].time * second &&
                          plan.attempt == cases[i].attempt,
                      "case %zu", i);
        timetable_destroy(&rules.timetable);
    }
}
END_TEST

/* ---- Failures ---- */

START_TEST(the_pause_doubles_up_to_five_minutes) {
    static const int64_t pauses_ms[][2] = {{1, 1000}, {2, 2000}, {9, 256000}, {99, 300000}};
    struct schedule_rules rules;
    const warren_schedule_options options = {.every_ms = 1, .attempts = 100};
    assert_ok(schedule_rules_init(&rules, &options, &error), &error);
    for (size_t i = 0; i < LENGTH_OF(pauses_ms); i++) {
        const struct schedule_plan plan = {PLAN_RUN, 1, .attempt = pauses_ms[i][0]};
        ck_assert_int_eq(schedule_row_after_failure(&rules, &plan, 0).retry_at_ms, pauses_ms[i][1]);
    }
    timetable_destroy(&rules.timetable);
}
END_TEST

START_TEST(workers_share_the_attempts_and_then_pass_the_slot) {
    open_workers(_i, MOST_WORKERS);
    const warren_schedule_options options = miss_three_slots(WARREN_MISSED_RUN_EACH);
    for (int i = 0; i < MOST_WORKERS; i++)
        start(&workers[i], record_and_fail, options);
    assert_eventually(rig_logged("gives up its slot") == 3);
    stop_workers();
    ck_assert_int_eq(tally_count(&calls), 12);
    ck_assert_int_eq(rig_logged("after attempt 4 of 4: out of ink"), 3);
    ck_assert_int_eq(effects("count(*)"), 0);
    ck_assert_int_eq(column("failed_slot"), latest_yearly_slot());
    ck_assert_int_eq(column("done_until"), latest_yearly_slot());
    ck_assert_str_eq(store_text(observer, "SELECT substr(error, 1, 12) FROM warren_schedules"),
                     "out of ink ?");
    close_all();
}
END_TEST

static const char *faulty_statement;

static bool run_faulty_statement(int64_t slot_ms, void *state, warren_error *failure) {
    record(slot_ms, state, failure);
    store_try(store_current(), "%s", faulty_statement);
    return true;
}

START_TEST(a_job_whose_transaction_cannot_commit_has_failed) {
    static const struct {
        int engine;
        const char *statement;
        const char *logged;
        long calls;
        long effects;
    } cases[] = {
        {ON_POSTGRES, "SELECT 1 / 0", "attempt 4 of 4: division by zero", 4, 0},
        {ON_POSTGRES, "INSERT INTO late VALUES (1, 2)", "attempt 4 of 4: insert or update", 4, 0},
        {ON_SQLITE, "INSERT INTO late VALUES (1, 2)", "attempt 4 of 4: FOREIGN KEY", 4, 0},
        {ON_POSTGRES, "ROLLBACK", "attempt 4 of 4: a COMMIT", 4, 0},
        {ON_SQLITE, "ROLLBACK", "attempt 4 of 4: a COMMIT", 4, 0},
        {ON_POSTGRES, "COMMIT", "attempt 4 of 4: a COMMIT", 4, 0},
        {ON_SQLITE, "COMMIT", "attempt 4 of 4: a COMMIT", 4, 0},
    };
    open_workers(cases[_i].engine, 1);
    store_run(observer, "CREATE TABLE late (id INT PRIMARY KEY, "
                        "other INT REFERENCES late (id) DEFERRABLE INITIALLY DEFERRED)");
    if (cases[_i].engine == ON_SQLITE)
        store_run(workers[0].store, "PRAGMA foreign_keys = ON");
    faulty_statement = cases[_i].statement;
    start(&workers[0], run_faulty_statement, miss_three_slots(WARREN_MISSED_RUN_LATEST));
    assert_eventually(rig_logged(cases[_i].logged));
    await_latest_slot();
    ck_assert_int_eq(tally_count(&calls), cases[_i].calls);
    ck_assert_int_eq(effects("count(*)"), cases[_i].effects);
    close_all();
}
END_TEST

static struct proxy *proxy;

static bool lose_the_connection_once(int64_t slot_ms, void *state, warren_error *failure) {
    if (tally_count(&calls) == 0) {
        proxy_refuse(proxy, true);
        proxy_cut(proxy);
    }
    return record(slot_ms, state, failure);
}

/* The one attempt is still there afterwards. */
static void run_through_an_outage(warren_schedule_job *job, const char *logged) {
    warren_schedule_options options = miss_three_slots(WARREN_MISSED_RUN_EACH);
    options.attempts = 1;
    start(&workers[0], job, options);
    assert_eventually(rig_logged(logged) >= 3);
    ck_assert_int_eq(effects("count(*)"), 0);
}

static void assert_that_work_resumes(void) {
    await_latest_slot();
    ck_assert_int_eq(effects("count(*)"), 3);
    close_all();
    ck_assert_int_eq(rig_logged("gives up"), 0);
}

START_TEST(a_database_that_is_away_uses_no_attempt) {
    open_workers(ON_POSTGRES, 0);
    attach(&workers[0], store_open_through_proxy(&proxy));
    run_through_an_outage(lose_the_connection_once, "\"it's\" waits: the database is away");
    proxy_refuse(proxy, false);
    assert_that_work_resumes();
    proxy_close(proxy);
}
END_TEST

static bool record_much(int64_t slot_ms, void *state, warren_error *failure) {
    return record(slot_ms, state, failure) &&
           store_try(store_current(), "INSERT INTO large VALUES (zeroblob(100000))");
}

static void make_room(void *unused) {
    store_run(workers[0].store, "PRAGMA max_page_count = 100000");
}

START_TEST(a_database_that_is_full_uses_no_attempt) {
    open_workers(ON_SQLITE, 1);
    store_run(workers[0].store, "CREATE TABLE large (data BLOB); PRAGMA max_page_count = 1");
    run_through_an_outage(record_much, "\"it's\" waits: the database is full");
    assert_ok(warren_process_post(workers[0].process, make_room, NULL, &error), &error);
    assert_that_work_resumes();
}
END_TEST

START_TEST(a_damaged_row_is_logged_until_it_is_mended) {
    open_workers(_i, 1);
    insert_row("every 10 ms", INT64_MAX);
    start(&workers[0], record, each_slot);
    assert_eventually(rig_logged("has a value that is not a time"));
    store_run(observer, "DELETE FROM warren_schedules");
    tally_await(&calls, 1);
    close_all();
}
END_TEST

/* ---- Clocks ---- */

START_TEST(a_clock_set_forward_is_noticed_and_one_set_back_repeats_no_slot) {
    open_workers(ON_SQLITE, 1);
    start(&workers[0], record, (warren_schedule_options){.cron = "@yearly"});
    assert_eventually(column("count(*)"));
    ck_assert(!tally_reaches(&calls, 1, GLANCE_MS));
    clock_shift_s = 366 * DAY_MS / 1000;
    tally_await(&calls, 1);
    warren_schedule_close(workers[0].schedule);

    clock_shift_s = -DAY_MS / 1000;
    start(&workers[0], record, (warren_schedule_options){.cron = "@yearly"});
    assert_eventually(rig_logged("-01-01T00:00:00Z, but the time is"));
    warren_schedule_close(workers[0].schedule);

    clock_shift_s = 366 * DAY_MS / 1000;
    start(&workers[0], record, (warren_schedule_options){.cron = "@yearly"});
    ck_assert(!tally_reaches(&calls, 2, GLANCE_MS));
    clock_shift_s = 0;
    close_all();
}
END_TEST

START_TEST(on_postgres_a_worker_with_a_wrong_clock_follows_the_servers) {
    open_workers(ON_POSTGRES, 1);
    clock_shift_s = YEAR_MS / 1000;
    start(&workers[0], record, (warren_schedule_options){.every_ms = OFTEN_MS});
    tally_await(&calls, 2);
    clock_shift_s = 0;
    stop_workers();
    ck_assert_int_le(column("done_until"), now_ms());
    close_all();
}
END_TEST

/* ---- Opening and closing ---- */

START_TEST(wrong_arguments_are_refused) {
    static const struct {
        const char *name;
        warren_schedule_options options;
        warren_error_kind kind;
        const char *words;
    } cases[] = {
        {NULL, {1}, WARREN_INVALID, "name is NULL or empty"},
        {"\xff", {1}, WARREN_INVALID, "name is not UTF-8"},
        {"a", {0}, WARREN_INVALID, "needs one of every_ms and cron"},
        {"a", {1, "@daily"}, WARREN_INVALID, "not both"},
        {"a", {UINT64_MAX}, WARREN_TOO_LARGE, "366 days"},
        {"a", {1, .time_zone = "UTC"}, WARREN_INVALID, "time_zone goes with cron"},
        {"a", {.cron = "0 25 * * *"}, WARREN_INVALID, "hour"},
        {"a", {.cron = "@daily", .time_zone = "Mars/Gale"}, WARREN_INVALID, "Mars/Gale"},
        {"a", {1, .missed = WARREN_MISSED_SKIP + 1}, WARREN_INVALID, "unknown value"},
        {"a", {1, .grace_ms = 1}, WARREN_INVALID, "only with WARREN_MISSED_SKIP"},
        {"a", {1, .reserved = {1}}, WARREN_INVALID, "does not know"},
    };
    open_workers(ON_SQLITE, 1);
    warren_database *database = workers[0].database;
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        ck_assert(
            !warren_schedule_open(database, cases[i].name, record, &cases[i].options, &error));
        ck_assert_msg(test_error_is(&error, cases[i].kind, cases[i].words), "%s", error.message);
    }
    ck_assert(!warren_schedule_open(database, "a", record, NULL, &error));
    assert_error(&error, WARREN_INVALID, "needs one of");
    ck_assert(!warren_schedule_open(database, "a", NULL, &each_slot, &error));
    ck_assert(!warren_schedule_open(NULL, "a", record, &each_slot, &error));
    assert_error(&error, WARREN_INVALID, "the job is NULL");
    warren_schedule_close(NULL);
    close_all();
}
END_TEST

enum closing { OF_SCHEDULE, OF_PROCESS, OF_NODE, OF_DATABASE, CLOSING_COUNT };

static enum closing closing;

static void close_something(void) {
    if (closing == OF_SCHEDULE)
        warren_schedule_close(workers[0].schedule);
    else if (closing == OF_DATABASE)
        warren_database_close(workers[0].database);
    else if (closing == OF_PROCESS)
        warren_process_close(workers[0].process);
    else
        stop_workers();
}

static bool close_from_the_job(int64_t slot_ms, void *state, warren_error *failure) {
    tally_await(&go_on, 1);
    close_something();
    return record(slot_ms, state, failure);
}

START_TEST(a_job_may_close_its_schedule_process_or_node_and_still_commits) {
    open_workers(ON_POSTGRES, 1);
    closing = (enum closing)_i;
    start(&workers[0], close_from_the_job, each_slot);
    /* A process that closes itself is done with its connection only when it frees its handles. */
    static struct tally freed;
    const warren_extension_options options = {.state = &freed, .destroy = add_to_tally};
    assert_ok(warren_extension_open(workers[0].process, &options, &error), &error);
    tally_add(&go_on);
    assert_eventually(effects("count(*)"));
    ck_assert(!tally_reaches(&calls, 2, GLANCE_MS));
    if (closing == OF_SCHEDULE || closing == OF_DATABASE)
        stop_workers();
    tally_await(&freed, 1);
    close_all();
}
END_TEST

static bool record_slowly(int64_t slot_ms, void *state, warren_error *failure) {
    const bool is_done = record(slot_ms, state, failure);
    ck_assert_msg(!tally_reaches(&go_on, 1, GLANCE_MS), "the close did not wait");
    return is_done;
}

START_TEST(a_close_waits_for_the_running_job_and_starts_no_other) {
    open_workers(ON_SQLITE, 1);
    closing = (enum closing)_i;
    start(&workers[0], record_slowly, each_slot);
    tally_await(&calls, 1);
    close_something();
    tally_add(&go_on);
    const long count = tally_count(&calls);
    ck_assert_int_eq(effects("count(*)"), count);
    ck_assert(!tally_reaches(&calls, count + 1, GLANCE_MS));
    close_all();
}
END_TEST

static void close_database(void *unused) {
    warren_database_close(workers[0].database);
}

START_TEST(a_schedule_stops_with_its_database_and_may_be_closed_after_it) {
    open_workers(_i, 1);
    start(&workers[0], record, each_slot);
    tally_await(&calls, 1);
    assert_ok(warren_process_post(workers[0].process, close_database, NULL, &error), &error);
    rig_catch_up(workers[0].process);
    ck_assert(!tally_reaches(&calls, tally_count(&calls) + 1, GLANCE_MS));
    warren_schedule_close(workers[0].schedule);
    close_all();
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("schedule");
    TCase *tests = test_case(suite, "schedule");
    add_on_both_databases(tests, each_slot_has_one_effect_among_several_workers);
    add_on_both_databases(tests, a_slot_whose_worker_is_killed_has_its_effect_on_another);
    add_on_both_databases(tests, only_the_attempt_that_commits_has_effects_and_messages);
    tcase_add_test(tests, a_worker_does_not_wait_for_the_job_of_another);
    add_on_both_databases(tests, by_default_missed_slots_run_once_for_the_latest);
    add_on_both_databases(tests, missed_slots_can_be_skipped);
    add_on_both_databases(tests, other_callbacks_run_between_missed_slots);
    add_on_both_databases(tests, a_new_schedule_and_a_changed_one_have_no_missed_slots);
    add_on_both_databases(tests,
                          an_old_and_a_new_timetable_share_no_slot_and_the_old_one_can_go_on);
    add_on_both_databases(tests, a_change_warns_only_if_it_discards_a_due_slot_or_a_retry);
    tcase_add_test(tests, the_plan_follows_the_rules_for_missed_and_failed_slots);
    tcase_add_test(tests, the_pause_doubles_up_to_five_minutes);
    add_on_both_databases(tests, workers_share_the_attempts_and_then_pass_the_slot);
    tcase_add_loop_test(tests, a_job_whose_transaction_cannot_commit_has_failed, 0, 7);
    tcase_add_test(tests, a_database_that_is_away_uses_no_attempt);
    tcase_add_test(tests, a_database_that_is_full_uses_no_attempt);
    add_on_both_databases(tests, a_damaged_row_is_logged_until_it_is_mended);
    tcase_add_test(tests, a_clock_set_forward_is_noticed_and_one_set_back_repeats_no_slot);
    tcase_add_test(tests, on_postgres_a_worker_with_a_wrong_clock_follows_the_servers);
    tcase_add_test(tests, wrong_arguments_are_refused);
    tcase_add_loop_test(tests, a_job_may_close_its_schedule_process_or_node_and_still_commits, 0,
                        CLOSING_COUNT);
    tcase_add_loop_test(tests, a_close_waits_for_the_running_job_and_starts_no_other, 0,
                        CLOSING_COUNT);
    add_on_both_databases(tests, a_schedule_stops_with_its_database_and_may_be_closed_after_it);
    return suite;
}
