/* Sets a packed client's pack limit from its rate and its workers. The I/O thread owns it. */
#include "endpoints/rpc/client/pack_size.h"

#include "core/container.h"
#include "endpoints/rpc/client/call.h"
#include "transport/pack.h"

#include <sys/param.h>

enum {
    REVIEW_MS = 20,
    PACKS_PER_WORKER = 4, /* So that it has work while others are on their way. */
    RECOUNT_MS = 1000,
    COUNT_LIFE_MS = 2 * RECOUNT_MS,
};

static struct timer_heap *timers_of(const warren_rpc_client *client) {
    return &client->sender.node->loop.timers;
}

static void on_counted(struct command_batch *batch, const warren_error *error) {
    struct pack_size *size = CONTAINER_OF(batch, struct pack_size, counting);
    size->is_counting = false;
    size->cannot_count = error && error->kind == WARREN_DENIED;
    size->workers = error ? 0 : batch->answer.consumers;
    size->counted_at = clock_now();
}

/* Returns 0 until it knows. */
static unsigned count_workers(warren_rpc_client *client, instant now) {
    struct pack_size *size = &client->pack_size;
    if (!size->is_counting && !size->cannot_count &&
        now >= clock_add_ms(size->counted_at, RECOUNT_MS)) {
        size->is_counting = true;
        size->count = command_count_queue(client->queue);
        size->counting = (struct command_batch){&size->count, 1, on_counted};
        command_batch_run(&size->counting, &client->sender.node->pool,
                          clock_add_ms(now, RECOUNT_MS));
    }
    return now < clock_add_ms(size->counted_at, COUNT_LIFE_MS) ? size->workers : 0;
}

/* A pack holds no more than the service answers in a millisecond. */
static unsigned choose_limit(warren_rpc_client *client, instant now) {
    const struct pack_size *size = &client->pack_size;
    const int64_t per_ms = (int64_t)size->completed * NS_PER_MS / (now - size->period_began);
    const unsigned workers = per_ms > USUAL_CALLS_PER_PACK ? count_workers(client, now) : 0;
    const int64_t share = workers ? size->most_in_flight / PACKS_PER_WORKER / workers : 0;
    const int64_t limit = MIN(per_ms, share);
    return limit > PACK_PARTS ? PACK_PARTS : (unsigned)MAX(limit, USUAL_CALLS_PER_PACK);
}

static void review(struct timer *timer);

static void begin_period(warren_rpc_client *client, instant now) {
    struct pack_size *size = &client->pack_size;
    size->period_began = now;
    size->completed = size->most_in_flight = 0;
    size->review.expired = review;
    timer_set(timers_of(client), &size->review, clock_add_ms(now, REVIEW_MS));
}

static void review(struct timer *timer) {
    warren_rpc_client *client = CONTAINER_OF(timer, warren_rpc_client, pack_size.review);
    const instant now = clock_now();
    client->sender.send_queue.pack_limit = choose_limit(client, now);
    if (client->sender.send_queue.pack_limit > USUAL_CALLS_PER_PACK)
        begin_period(client, now);
}

void pack_size_note_end(warren_rpc_client *client, unsigned in_flight) {
    struct pack_size *size = &client->pack_size;
    if (!timer_is_set(&size->review)) {
        /* Through an exchange, the calls may reach queues that it cannot count. */
        if (in_flight <= PACKS_PER_WORKER * USUAL_CALLS_PER_PACK ||
            !client->destination.is_in_space || client->sender.is_closed)
            return;
        begin_period(client, clock_now());
    }
    size->completed++;
    size->most_in_flight = MAX(size->most_in_flight, in_flight);
}

void pack_size_close(warren_rpc_client *client) {
    struct pack_size *size = &client->pack_size;
    timer_clear(timers_of(client), &size->review);
    if (size->is_counting)
        command_batch_cancel(&size->counting);
    size->is_counting = false;
}
