/* Bounds the calls to every worker that a listener holds, since no prefetch does. It runs on the
 * I/O thread, but any thread may free a delivery. */
#include "endpoints/rpc/server/stage_broadcast_limit.h"

#include "core/error.h"
#include "endpoints/receive/settlement.h"
#include "endpoints/rpc/server/reply.h"

enum { MOST_BROADCASTS = 1024 };

struct broadcast_limit {
    struct stage stage;
    atomic_uint count;
    atomic_size_t bytes;
};

struct broadcast_state {
    bool is_counted;
};

static bool has_room(const struct broadcast_limit *limit, size_t size) {
    return limit->count == 0 ||
           (limit->count < MOST_BROADCASTS &&
            limit->bytes + size <= limit->stage.listener->consumer.byte_limit.max_bytes);
}

static void refuse(const struct broadcast_limit *limit, struct delivery *delivery) {
    warren_error busy;
    warren_error_set(&busy, CODE_UNAVAILABLE, NULL,
                     "this worker has %u calls to every worker that it has not answered",
                     atomic_load(&limit->count));
    if (delivery_claim(delivery) && settlement_begin(delivery))
        settlement_finish(delivery, VERDICT_ACK, request_hooks.failure_reply(delivery, &busy),
                          NULL);
}

static bool offer(struct stage *stage, struct delivery *delivery) {
    struct broadcast_limit *limit = (struct broadcast_limit *)stage;
    if (!request_is_broadcast(delivery))
        return true;
    if (!has_room(limit, delivery->arrived->size)) {
        refuse(limit, delivery);
        return false;
    }
    limit->count++;
    limit->bytes += delivery->arrived->size;
    ((struct broadcast_state *)stage_state(stage, delivery))->is_counted = true;
    return true;
}

static void free_state(struct stage *stage, struct delivery *delivery) {
    struct broadcast_limit *limit = (struct broadcast_limit *)stage;
    if (!((struct broadcast_state *)stage_state(stage, delivery))->is_counted)
        return;
    limit->count--;
    limit->bytes -= delivery->arrived->size;
}

bool stage_broadcast_limit_add(warren_listener *listener, warren_error *error) {
    static const struct stage_type type = {
        .position = STAGE_ARRIVAL,
        .size = sizeof(struct broadcast_limit),
        .state_size = sizeof(struct broadcast_state),
        .offer = offer,
        .free_state = free_state,
    };
    return pipeline_add(listener, &type, error) != NULL;
}
