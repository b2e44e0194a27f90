/* Workers in programs of their own get SIGKILL, and the next one takes the instance over. The test
 * has no thread and no connection while it forks. */
#include "database/workflow_rig.h"

#include <libpq-events.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_PLACES = 16, WORD_SIZE = 16, MOST_WORKERS = 2 * MOST_PLACES };

/* Each function that has run, and how often. It is shared by all the workers. */
static struct place {
    char word[WORD_SIZE];
    int visits;
} * places;

static const char *deadly_word; /* If set, every call of this function kills, and no other does. */
static const char *only_word;   /* If set, no other function kills. */
static _Thread_local bool dies_after_commit;

/* ---- Dying ---- */

/* The first call dies between its effect and its commit. The second dies after its commit, and
 * before its message is acknowledged. */
static void take_effect(const char *id, const char *word) {
    struct place *place = places;
    while (*place->word && strcmp(place->word, word) != 0)
        place++;
    memcpy(place->word, word, strlen(word) + 1);
    place->visits++;
    effects_add(id, "", word);
    if (only_word && strcmp(word, only_word) != 0)
        return;
    if (deadly_word ? strcmp(word, deadly_word) == 0 : place->visits == 1)
        raise(SIGKILL);
    dies_after_commit = !deadly_word && place->visits == 2;
}

static int after_sqlite_commit(void *state, sqlite3 *connection, const char *name, int pages) {
    if (dies_after_commit)
        raise(SIGKILL);
    return SQLITE_OK;
}

static int on_postgres_event(PGEventId id, void *information, void *state) {
    if (id == PGEVT_RESULTCREATE && dies_after_commit &&
        strcmp(PQcmdStatus(((PGEventResultCreate *)information)->result), "COMMIT") == 0)
        raise(SIGKILL);
    return true;
}

static void watch_commits(struct store store) {
    if (store.sqlite)
        sqlite3_wal_hook(store.sqlite, after_sqlite_commit, NULL);
    else
        ck_assert(PQregisterEventProc(store.postgres, on_postgres_event, "test", NULL));
}

/* ---- The workflow, and the service that it waits for ---- */

static bool reserve(const warren_step_context *context, void *state, warren_error *error) {
    take_effect(context->id, "reserve");
    return true;
}

static bool release(const warren_step_context *context, void *state, warren_error *error) {
    take_effect(context->id, "release");
    return true;
}

static bool ask_to_charge(const warren_step_context *context, void *state, warren_error *error) {
    const bool is_sent = warren_outbox_send_json(
        context->database, "bank", "charge", json_pack("{s:s}", "id", context->id), NULL, error);
    take_effect(context->id, "ask");
    return is_sent;
}

static void charge(warren_request *request, void *state) {
    const char *id = warren_param_string(request, "id");
    ck_assert(warren_workflow_signal(warren_database_current(), "order", id, "charge", json_true(),
                                     NULL));
    take_effect(id, "charge");
    warren_reply(request, NULL);
}

static bool refund(const warren_step_context *context, void *state, warren_error *error) {
    take_effect(context->id, "refund");
    return true;
}

static bool ship(const warren_step_context *context, void *state, warren_error *error) {
    take_effect(context->id, "ship");
    return strcmp(context->id, "good") == 0 || warren_error_set(error, 404, NULL, "no such street");
}

/* ---- Workers ---- */

struct watch {
    warren_process *process;
    warren_database *database;
    const char *id;
    int64_t give_up;
};

static void stop_at_the_end(void *state) {
    const struct watch *watch = state;
    warren_error error = {0};
    warren_workflow_status *status =
        warren_workflow_get_status(watch->database, "order", watch->id, &error);
    assert_ok(status, &error);
    if (status->state != WARREN_WORKFLOW_RUNNING && status->state != WARREN_WORKFLOW_COMPENSATING)
        warren_process_stop(watch->process);
    ck_assert_msg(test_pause_before(watch->give_up), "it hangs in the step %s", status->step);
    warren_workflow_status_free(status);
}

static void work(int engine, const char *id) {
    static const warren_step steps[] = {
        {"reserve", reserve, release},
        {"charge", ask_to_charge, refund, .waits = true},
        {"ship", ship},
        {0},
    };
    static const warren_operation bank[] = {
        {"charge", "id:string", charge, .transactional = true},
        {0},
    };
    warren_error error = {0};
    warren_node *node = rig_node(ON_RABBITMQ, NULL);
    warren_process *process = rig_idle_process(node, "worker");
    const struct store store = store_open(engine);
    watch_commits(store);
    struct watch watch = {process, store_attach(store, process, NULL), id, test_patience()};
    assert_ok(warren_workflow_start(watch.database, "order", id, json_object(), &error), &error);
    rig_server(process, "bank", bank, NULL);
    const warren_workflow_options options = {.retry.crashes = deadly_word ? 1 : 0};
    assert_ok(warren_workflow_open(watch.database, "order", steps, &options, &error), &error);
    assert_ok(warren_timer_open(process, 0, 20, stop_at_the_end, &watch, &error), &error);
    assert_ok(warren_process_run(process, &error), &error);
    warren_node_close(node);
    store_close(store);
}

/* Returns how many were killed before one saw the instance end. */
static int run_workers(int engine, const char *id) {
    places = mmap(NULL, MOST_PLACES * sizeof *places, PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    ck_assert_ptr_ne(places, MAP_FAILED);
    test_space();
    const struct store store = store_open(engine);
    effects_create(store);
    store_close(store);
    for (int kills = 0;; kills++) {
        ck_assert_int_lt(kills, MOST_WORKERS);
        const pid_t worker = fork();
        ck_assert_int_ge(worker, 0);
        if (worker == 0) {
            work(engine, id);
            _exit(0);
        }
        int status = 0;
        ck_assert_int_eq(waitpid(worker, &status, 0), worker);
        if (status == 0)
            return kills;
        ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    }
}

static void assert_end(int engine, const char *id, const char *state, const char *effects,
                       const char *failure) {
    const struct store store = store_open(engine);
    const char *found = effects_of(store, id);
    ck_assert_str_eq(found, effects);
    found = store_text(store, "SELECT state FROM warren_workflows");
    ck_assert_str_eq(found, state);
    found = store_text(store, "SELECT failure FROM warren_workflows");
    ck_assert_msg(failure ? strstr(found, failure) != NULL : !*found, "the failure is %s", found);
    store_close(store);
}

static void assert_each_ran_twice(int count) {
    for (int i = 0; i < MOST_PLACES; i++)
        ck_assert_int_eq(places[i].visits, i < count ? 2 : 0);
}

/* The next test kills in the earlier steps, which are the same for both. */
START_TEST(killed_in_and_after_its_last_step_it_completes_with_each_effect_once) {
    only_word = "ship";
    const int kills = run_workers(_i, "good");
    assert_end(_i, "good", "completed", "reserve ask charge ship", NULL);
    ck_assert_int_eq(kills, 2);
}
END_TEST

START_TEST(killed_in_and_after_every_step_and_compensation_it_is_undone_in_reverse) {
    const int kills = run_workers(_i, "bad");
    assert_end(_i, "bad", "compensated", "reserve ask charge refund release", "no such street");
    assert_each_ran_twice(6);
    ck_assert_int_eq(kills, 12);
}
END_TEST

START_TEST(a_step_that_always_kills_its_worker_fails_for_good) {
    deadly_word = "ship";
    ck_assert_int_ge(run_workers(ON_POSTGRES, "good"), 2);
    assert_end(ON_POSTGRES, "good", "compensated", "reserve ask charge refund release",
               "\"crashed\"");
}
END_TEST

START_TEST(a_compensation_that_always_kills_its_worker_is_stuck) {
    deadly_word = "release";
    ck_assert_int_ge(run_workers(ON_SQLITE, "bad"), 2);
    assert_end(ON_SQLITE, "bad", "stuck", "reserve ask charge refund", "no such street");
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("workflow_kill");
    TCase *tests = test_case(suite, "workflow_kill");
    add_on_both_databases(tests,
                          killed_in_and_after_its_last_step_it_completes_with_each_effect_once);
    add_on_both_databases(tests,
                          killed_in_and_after_every_step_and_compensation_it_is_undone_in_reverse);
    tcase_add_test(tests, a_step_that_always_kills_its_worker_fails_for_good);
    tcase_add_test(tests, a_compensation_that_always_kills_its_worker_is_stuck);
    return suite;
}
