/* A broker whose consumer_timeout is a second, and a scene of numbered jobs on it. The cases mostly
 * wait, so they run side by side. */
#ifndef PRODUCTION_SHORT_TIMEOUT_H
#define PRODUCTION_SHORT_TIMEOUT_H

#include "channel/node.h"
#include "core/clock.h"
#include "core/container.h"
#include "core/text.h"
#include "support/broker.h"
#include "support/numbers.h"
#include "support/shortcuts.h"

#include <stdlib.h>
#include <string.h>

enum { TIMEOUT_MS = 1000, JOB_MS = 100, JOBS = 30, LONG_JOB_MS = 5 * TIMEOUT_MS / 2 };

enum { MINUTE_SCALE = 25, LONG_TEST_SECONDS = 240 }; /* Jobs then take 75 s in all. */

static struct broker *broker;

static inline void open_broker(void) {
    broker = broker_open(
        &(struct broker_options){.config = (const char *const[]){"consumer_timeout = 1000", NULL}});
    broker_ctl(broker, 1, "eval", "application:set_env(rabbit, channel_tick_interval, 100).", NULL);
}

static inline void close_broker(void) {
    broker_close(broker);
}

/* One case's own node, and what has happened there. */
struct scene {
    const char *name; /* Of its queue and its topic. */
    warren_node *node;
    struct tally strikes;
    struct tally runs;
    struct tally done;
    _Atomic long numbers[2 * JOBS]; /* In the order that they ran. */
    _Atomic unsigned job_ms;
    warren_delivery *kept;
    char reason[WARREN_ERROR_MESSAGE_SIZE];
};

static inline void count_strikes(const warren_log_record *record, void *state) {
    struct scene *scene = state;
    if (strstr(record->message, "timed out"))
        tally_add(&scene->strikes);
}

static inline void open_scene(struct scene *scene, const char *name) {
    *scene = (struct scene){.name = name, .job_ms = JOB_MS};
    scene->node = rig_node_at(broker_url(broker, 1),
                              &(warren_node_options){.log = count_strikes, .log_state = scene});
}

static inline void run_side_by_side(int count, void (*run)(int index, void *state)) {
    test_space(); /* The first call makes it, which threads must not do at once. */
    run_on_threads(count, run, NULL);
}

static inline void note_run(struct scene *scene, long number) {
    const long run = tally_add(&scene->runs);
    ck_assert_msg(run <= (long)LENGTH_OF(scene->numbers), "%s: too many runs", scene->name);
    scene->numbers[run - 1] = number;
}

static inline void work(warren_delivery *delivery, void *state) {
    struct scene *scene = state;
    note_run(scene, number_in(delivery));
    warren_sleep(scene->job_ms, NULL);
    tally_add(&scene->done);
}

static inline long dead_letters_of(const struct scene *scene) {
    char name[NAME_SIZE];
    text_format(name, sizeof name, "dead.%s", scene->name);
    const long count = rig_queue_length(scene->node, name);
    return count < 0 ? 0 : count;
}

static inline bool note_reason(const warren_dead_letter *letter, void *state) {
    struct scene *scene = state;
    return text_format(scene->reason, sizeof scene->reason, "%s", letter->reason);
}

static inline void expect_dead_letter(struct scene *scene, const char *words) {
    assert_eventually(dead_letters_of(scene) == 1);
    warren_error error = {0};
    assert_ok(warren_dead_letters_list(scene->node, scene->name, note_reason,
                                       &(warren_dead_letter_options){.state = scene}, &error),
              &error);
    ck_assert_msg(strstr(scene->reason, words), "%s: %s", scene->name, scene->reason);
}

static inline void await_jobs(const struct scene *scene, long count) {
    for (long done = 1; done <= count; done++)
        ck_assert_msg(tally_reaches(&scene->done, done, PATIENCE_MS), "%s: job %ld is not done",
                      scene->name, done);
}

static inline bool has_run(const struct scene *scene, long number) {
    bool is_found = false;
    for (size_t i = 0; i < LENGTH_OF(scene->numbers); i++)
        is_found |= scene->numbers[i] == number;
    return is_found;
}

/* Returns the first number up to `count` that has not run, or 0. */
static inline long first_missing(const struct scene *scene, long count) {
    for (long number = 1; number <= count; number++)
        if (!has_run(scene, number))
            return number;
    return 0;
}

static inline void await_each(const struct scene *scene, long count) {
    await_jobs(scene, count);
    for (long done = count + 1, missing = 0; (missing = first_missing(scene, count)); done++)
        ck_assert_msg(tally_reaches(&scene->done, done, PATIENCE_MS), "%s: %ld has not run",
                      scene->name, missing);
    ck_assert_int_eq(dead_letters_of(scene), 0);
}

static inline void expect_repeats_at_most(const struct scene *scene, long most, bool is_in_order) {
    bool is_seen[LENGTH_OF(scene->numbers) + 1] = {0};
    long repeats = 0;
    for (long i = 0; i < tally_count(&scene->runs); i++) {
        const long number = scene->numbers[i];
        repeats += is_seen[number];
        ck_assert_msg(repeats <= most && (!is_in_order || number == 1 || is_seen[number - 1]),
                      "%s: run %ld was of %ld", scene->name, i + 1, number);
        is_seen[number] = true;
    }
}

static inline void expect_each_once(const struct scene *scene, long count, bool is_in_order) {
    await_each(scene, count);
    expect_repeats_at_most(scene, 0, is_in_order);
}

/* The first strike teaches the timeout, and a loaded machine may cause one more. */
static inline void expect_few_strikes(const struct scene *scene) {
    ck_assert_msg(tally_count(&scene->strikes) <= 2, "%s: %ld strikes", scene->name,
                  tally_count(&scene->strikes));
}

/* The last message shows that nothing else was still to come. */
static inline void expect_nothing_before_next(struct scene *scene, long next) {
    scene->job_ms = 0;
    numbers_publish(numbers_publisher(scene->node, scene->name, NULL), NULL, next, next);
    expect_each_once(scene, next, false);
}

static inline void open_and_publish(struct scene *scene, warren_delivery_handler *handler,
                                    const warren_retry_options *retry) {
    subscribe_with(
        scene->node, scene->name, handler,
        &(warren_subscriber_options){.queue_name = scene->name, .retry = *retry, .state = scene});
    numbers_publish(numbers_publisher(scene->node, scene->name, NULL), NULL, 1, 1);
}

static inline void keep(warren_delivery *delivery, void *state) {
    struct scene *scene = state;
    warren_delivery_defer(delivery);
    scene->kept = delivery;
    tally_add(&scene->runs);
}

#endif
