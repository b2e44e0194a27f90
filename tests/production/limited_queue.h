/* A broker whose quorum queues have RabbitMQ's default delivery limit or a policy's, and a queue of
 * numbers on it. */
#ifndef PRODUCTION_LIMITED_QUEUE_H
#define PRODUCTION_LIMITED_QUEUE_H

#include "core/container.h"
#include "core/text.h"
#include "endpoints/receive/listener.h"
#include "support/broker.h"
#include "support/numbers.h"
#include "support/outage.h"
#include "support/proxy.h"
#include "support/shortcuts.h"

#include <string.h>
#include <warren/dead_letters.h>

/* More than RabbitMQ 4's default limit of 20. */
enum { ROUNDS = 22, COUNT = 40, PREFETCH = 8, POISON = 3 };

/* The default type is quorum in each vhost. A loop test's index picks one, and whether Warren
 * states the type. A limit of 0 leaves no room for a failure, or for a return in place. */
static const struct setup {
    const char *vhost;
    bool states_quorum;
} setups[] = {
    {"limit0", false}, {"limit0", true}, {"limit1", false}, {"limit1", true}, {"stock", false}};

enum { LIMIT_0 = 0, LIMIT_1 = 2, STOCK = 4, SETUP_COUNT = LENGTH_OF(setups) };

static struct broker *broker;
static struct setup setup;
static warren_queue_options queue_options;
static warren_node *node; /* The sender's. */
static warren_queue *jobs;
static warren_error error;
static _Atomic int times[COUNT + 1]; /* That a handler had each number. */
static struct tally done;            /* Distinct numbers that were acknowledged. */

#define POLICY(vhost, limit)                                                                       \
    "{\"vhost\": \"" vhost "\", \"name\": \"limit\", \"pattern\": \"\", \"apply-to\": \"queues\"," \
    " \"priority\": 0, \"definition\": {\"delivery-limit\": " #limit "}}"

static inline void start_broker(void) {
    broker = broker_open(&(struct broker_options){
        .quorum_vhosts = (const char *[]){"limit0", "limit1", "limit5", "stock", NULL},
        .definitions = "{\"policies\": [" POLICY("limit0", 0) "," POLICY("limit1", 1) "," POLICY(
            "limit5",
            5) "],"
               " \"users\": [{\"name\": \"reader\", \"password\": \"reader\", \"tags\": []}],"
               " \"permissions\": [{\"user\": \"reader\", \"vhost\": \"limit1\","
               " \"configure\": \"^$\", \"write\": \"^$\", \"read\": \".*\"}]}"});
    /* By default a retry queue tries a full queue again only after 3 minutes. */
    broker_ctl(broker, 1, "eval",
               "application:set_env(rabbit, dead_letter_worker_publisher_confirm_timeout, 500).",
               NULL);
}

static inline void stop_broker(void) {
    broker_close(broker);
}

static inline const char *url(void) {
    return broker_vhost_url(broker, NULL, setup.vhost);
}

static inline warren_queue *queue_on(warren_node *owner) {
    return plain_queue(owner, "jobs", &queue_options);
}

static inline void fill_queue(struct setup chosen, warren_publisher_options options) {
    setup = chosen;
    queue_options.quorum = setup.states_quorum;
    node = rig_node_at(url(), NULL);
    jobs = queue_on(node);
    assert_ok(warren_queue_declare(jobs, &error), &error);
    assert_ok(warren_queue_bind(jobs, NULL, "job.*", &error), &error);
    numbers_publish(numbers_publisher(node, "job.new", &options), NULL, 1, COUNT);
}

static inline warren_subscriber *subscribe(warren_node *owner, warren_delivery_handler *handler,
                                           warren_subscriber_options options) {
    options.queue = options.queue ? options.queue : queue_on(owner);
    options.prefetch = PREFETCH;
    return subscribe_with(owner, NULL, handler, &options);
}

/* It holds a prefetch of messages, since nobody pulls them. */
static inline warren_subscriber *open_idle(warren_node *owner) {
    return subscribe(owner, NULL, (warren_subscriber_options){0});
}

#define await_waiting(count) assert_eventually(stats_of(jobs).messages == (uint64_t)(count))

static inline void acknowledge(warren_delivery *delivery, void *state) {
    ck_assert_str_eq(warren_delivery_topic(delivery), "job.new");
    if (times[number_in(delivery)]++ == 0)
        tally_add(&done);
}

static inline void expect_each_once(void) {
    warren_subscriber *subscriber = subscribe(node, acknowledge, (warren_subscriber_options){0});
    tally_await(&done, COUNT);
    await_waiting(0);
    warren_subscriber_close(subscriber);
    for (int number = 1; number <= COUNT; number++)
        ck_assert_msg(times[number] == 1, "%d came %d times", number, times[number]);
}

static inline void requeue_at_first(warren_delivery *delivery, void *state) {
    const int earlier = times[number_in(delivery)]++;
    ck_assert_str_eq(warren_delivery_topic(delivery), "job.new");
    ck_assert_uint_eq(warren_delivery_attempt(delivery), 1);
    ck_assert(warren_delivery_is_redelivered(delivery) == (earlier > 0));
    if (earlier < ROUNDS)
        warren_requeue(delivery);
    else
        tally_add(&done);
}

#endif
