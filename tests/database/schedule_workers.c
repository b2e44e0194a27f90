/* Workers of one schedule, on a memory broker and a real database. */
#include "database/schedule_workers.h"

#include <inttypes.h>
#include <time.h>

static warren_error error;
static warren_node *node;

struct store observer;
struct worker workers[MOST_WORKERS];
struct tally calls;

const warren_schedule_options each_slot = {.every_ms = OFTEN_MS, .missed = WARREN_MISSED_RUN_EACH};

int64_t now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void create_effects(int engine) {
    observer = store_open(engine);
    store_run(observer, "CREATE TABLE effects (slot BIGINT)");
}

void attach(struct worker *worker, struct store store) {
    worker->process = rig_process(node, "worker");
    worker->store = store;
    worker->database =
        store_attach(store, worker->process, &(warren_database_options){.without_relay = true});
}

void open_workers(int engine, int count) {
    node = rig_node(ON_MEMORY, NULL);
    create_effects(engine);
    for (int i = 0; i < count; i++)
        attach(&workers[i], store_open(engine));
}

void start(struct worker *worker, warren_schedule_job *job, warren_schedule_options options) {
    options.state = worker;
    worker->schedule = warren_schedule_open(worker->database, "it's", job, &options, &error);
    assert_ok(worker->schedule, &error);
}

void stop_workers(void) {
    warren_node_close(node);
    node = NULL;
}

void close_all(void) {
    stop_workers();
    for (int i = 0; i < MOST_WORKERS; i++)
        store_close(workers[i].store);
    store_close(observer);
}

void insert_row(const char *timetable, int64_t done_until_ms) {
    store_run(observer,
              "INSERT INTO warren_schedules (name, timetable, done_until) "
              "VALUES ('it''s', '%s', %" PRId64 ")",
              timetable, done_until_ms);
}

long effects(const char *expression) {
    return store_integer(observer, "SELECT %s FROM effects", expression);
}

long column(const char *name) {
    return store_integer(observer, "SELECT %s FROM warren_schedules", name);
}

int64_t latest_yearly_slot(void) {
    return now_ms() / YEAR_MS * YEAR_MS;
}

warren_schedule_options miss_three_slots(warren_missed_slots missed) {
    insert_row("every 31536000000 ms", latest_yearly_slot() - 3 * YEAR_MS);
    return (warren_schedule_options){.every_ms = YEAR_MS, .missed = missed, .retry_delay_ms = 1};
}

void await_latest_slot(void) {
    assert_eventually(column("done_until") == latest_yearly_slot());
}

bool record(int64_t slot_ms, void *state, warren_error *failure) {
    const bool is_done =
        store_try(store_current(), "INSERT INTO effects VALUES (%" PRId64 ")", slot_ms);
    tally_add(&calls);
    return is_done;
}
