/* Chooses a listener's stages from its options, on the thread that opens it. A feature that is off
 * adds nothing to the pipeline. */
#include "core/error.h"
#include "core/limits.h"
#include "endpoints/receive/listener.h"
#include "endpoints/receive/stage_crash_check.h"
#include "endpoints/receive/stage_dedup.h"
#include "endpoints/receive/stage_hand_over.h"
#include "endpoints/receive/stage_inflated_limit.h"
#include "endpoints/receive/stage_lost_ack.h"
#include "endpoints/receive/stage_ordering.h"
#include "endpoints/receive/stage_rate_limit.h"
#include "endpoints/receive/stage_start.h"
#include "endpoints/receive/stage_worker_pool.h"

static bool set_consumer_options(warren_listener *listener, const warren_dispatch_options *options,
                                 warren_error *error) {
    struct consumer *consumer = &listener->consumer;
    if ((options->exclusive || options->consumer_priority) && consumer_reads_stream(consumer))
        return error_set(error, WARREN_INVALID,
                         "every reader of a retained queue gets every message, so none can be "
                         "exclusive or have a consumer_priority");
    if (options->exclusive && consumer->delivery_limit.is_quorum)
        return error_set(error, WARREN_INVALID,
                         "a quorum queue ignores exclusive: use single_active_consumer instead");
    if (options->exclusive && listener->has_single_consumer)
        return error_set(error, WARREN_INVALID,
                         "a queue with single_active_consumer cannot have an exclusive consumer");
    if (listener->queue_delivery_limit && options->delivery_limit > listener->queue_delivery_limit)
        return error_set(error, WARREN_INVALID,
                         "dispatch.delivery_limit is over the queue's argument x-delivery-limit");
    consumer->priority = options->consumer_priority;
    consumer->is_exclusive = options->exclusive;
    if (options->exclusive) {
        consumer->cancel_guard = (struct cancel_guard){.forbids = true};
        consumer->wait_limit.never_cancels = true;
    }
    return true;
}

bool listener_add_stages(warren_listener *listener, const warren_dispatch_options *options,
                         void *state, warren_error *error) {
    const bool has_handler = !listener->type->is_pulled;
    const bool is_ordered = options->ordered || options->ordering;
    const bool is_pooled = options->workers || options->key;
    const bool has_rate_limit = options->max_per_second != 0 || options->max_burst;
    if ((is_ordered || is_pooled) && !has_handler)
        return error_set(error, WARREN_INVALID, "ordering and workers need a handler to call");
    if (options->accept_late && !is_ordered)
        return error_set(error, WARREN_INVALID, "accept_late needs an ordered listener");
    if (!set_consumer_options(listener, options, error))
        return false;
    /* A pool can start messages out of order, which matters only with an ordering or a key. */
    listener->consumer.keeps_all_with_packs = is_pooled && (is_ordered || options->key);
    struct delivery_limit *delivery_limit = &listener->consumer.delivery_limit;
    const bool needs_order = is_ordered || options->key;
    delivery_limit->keeps_order |= needs_order;
    const uint64_t stated_limit =
        options->delivery_limit ? options->delivery_limit : listener->queue_delivery_limit;
    delivery_limit->is_stated = stated_limit > 0;
    if (stated_limit)
        delivery_limit->assumed = stated_limit;
    else if (needs_order)
        delivery_limit->assumed = ASSUMED_LIMIT_IN_PLACE;
    listener->retry.counts_rejections =
        options->reject_to_broker || listener_dead_letters_to_queue(listener);
    if (options->reject_to_broker && !retry_policy_leave_to_broker(listener, error))
        return false;
    if (options->max_bytes)
        listener->consumer.byte_limit.only_warns = false; /* The user has asked for the limit. */
    listener->consumer.byte_limit.max_bytes =
        options->max_bytes ? options->max_bytes : LIMIT_DEFAULT_LISTENER_BYTES;
    const size_t max_bytes = listener->consumer.byte_limit.max_bytes;
    listener->inflates = !options->keep_compressed && listener->node->settings.inflates;
    /* A private queue outlasts a channel, though not a connection. */
    const bool comes_again = !consumer_reads_stream(&listener->consumer);
    return options_known(options, error) && (!comes_again || stage_lost_ack_add(listener, error)) &&
           (!is_ordered || stage_ordering_add(listener, options, error)) &&
           (!has_rate_limit || stage_rate_limit_add(listener, options, error)) &&
           (!consumer_redelivers(&listener->consumer) || stage_crash_check_add(listener, error)) &&
           (!has_handler || stage_hand_over_add(listener, error)) &&
           (!is_pooled || stage_worker_pool_add(listener, options, state, error)) &&
           (!has_handler || stage_start_add(listener, error)) &&
           (!comes_again || stage_lost_ack_add_start(listener, error)) &&
           (!listener->inflates || stage_inflated_limit_add(listener, max_bytes, error)) &&
           (!options->remembered_ids || stage_dedup_add(listener, options->remembered_ids, error));
}
