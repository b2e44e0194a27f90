/* What the retry tests share: the topic "job.run", the shared queue "jobs" and its dead letters. */
#ifndef RETRY_JOBS_H
#define RETRY_JOBS_H

#include "core/clock.h"
#include "core/text.h"
#include "support/numbers.h"

#include <string.h>
#include <warren/dead_letters.h>

enum { SHORT_DELAY_MS = 20, MOST_LISTED = 512 };

static warren_node *node;
static warren_publisher *publisher;
static warren_error error;

static inline void open_jobs(int transport) {
    node = rig_node(transport, NULL);
    publisher = numbers_publisher(node, "job.run", NULL);
}

static inline void close_jobs(void) {
    warren_node_close(node);
}

static inline warren_subscriber *pull_jobs(unsigned attempts) {
    return numbers_puller(node, "job.*",
                          &(warren_subscriber_options){
                              .queue_name = "jobs",
                              .retry = {.attempts = attempts, .delay_ms = SHORT_DELAY_MS},
                          });
}

static inline warren_subscriber *handle_jobs(warren_process *process,
                                             warren_delivery_handler *handler,
                                             const warren_subscriber_options *options) {
    warren_subscriber *subscriber =
        warren_subscriber_open(process, "job.*", handler, options, &error);
    assert_ok(subscriber, &error);
    return subscriber;
}

/* Takes `message`. `topic` may be NULL. */
static inline void send_job(const char *topic, warren_message *message) {
    assert_ok(warren_publish(publisher, topic, message, NULL, &error) &&
                  warren_publisher_flush(publisher, &error),
              &error);
}

static inline warren_queue *jobs_queue(warren_queue_kind kind,
                                       const warren_queue_options *options) {
    warren_queue *queue = warren_queue_open(node, kind, "jobs", options, &error);
    assert_ok(queue, &error);
    return queue;
}

#define await_dead(count) assert_eventually(rig_queue_length(node, "dead.jobs") == (count))

/* Leaves `first` to `last` in the dead letters, and the queue with no subscriber. */
static inline void bury_numbers(long first, long last) {
    warren_subscriber *subscriber = pull_jobs(1);
    numbers_publish(publisher, NULL, first, last);
    for (long number = first; number <= last; number++)
        warren_reject(numbers_pull(subscriber, number), "no good");
    warren_subscriber_close(subscriber);
    await_dead(last - first + 1);
}

struct listing {
    long count;
    long numbers[MOST_LISTED];
    /* Of the last. */
    char topic[NAME_SIZE];
    char queue[NAME_SIZE];
    char reason[NAME_SIZE];
    unsigned attempts;
    int64_t time_ms;
};

static inline long number_of(const warren_dead_letter *letter) {
    return (long)json_integer_value(warren_message_json(letter->message, NULL));
}

static inline bool note_letter(const warren_dead_letter *letter, void *state) {
    struct listing *listing = state;
    ck_assert_int_lt(listing->count, MOST_LISTED);
    listing->numbers[listing->count++] = number_of(letter);
    text_format(listing->topic, NAME_SIZE, "%s", letter->topic);
    text_format(listing->queue, NAME_SIZE, "%s", letter->queue);
    text_format(listing->reason, NAME_SIZE, "%s", letter->reason);
    listing->attempts = letter->attempts;
    listing->time_ms = letter->time_ms;
    return true;
}

/* Borrowed until the next call. A `count` of 0 is all. */
static inline const struct listing *list_dead(uint64_t count) {
    static struct listing listing;
    listing = (struct listing){0};
    const warren_dead_letter_options options = {.count = count, .state = &listing};
    assert_ok(warren_dead_letters_list(node, "jobs", note_letter, &options, &error), &error);
    return &listing;
}

static inline void expect_dead(long first, long last) {
    const struct listing *listing = list_dead(0);
    ck_assert_int_eq(listing->count, last - first + 1);
    for (long i = 0; i < listing->count; i++)
        ck_assert_int_eq(listing->numbers[i], first + i);
}

static inline uint64_t replay_dead(const warren_dead_letter_options *options) {
    uint64_t replayed = 0;
    assert_ok(warren_dead_letters_replay(node, "jobs", options, &replayed, &error), &error);
    return replayed;
}

#endif
