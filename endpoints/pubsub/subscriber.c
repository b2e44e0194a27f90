/* Opening a subscriber, and changing its patterns. Any thread but the I/O thread. */
#include "endpoints/pubsub/subscriber.h"

#include "core/container.h"
#include "core/error.h"
#include "endpoints/pubsub/handler_options.h"
#include "endpoints/pubsub/stage_pull.h"
#include "endpoints/pubsub/stage_subscriber.h"
#include "endpoints/pubsub/stage_task.h"
#include "endpoints/receive/listener_queue.h"
#include "endpoints/receive/stage_batch.h"
#include "endpoints/receive/stage_batch_start.h"
#include "endpoints/receive/stage_concurrency_limit.h"
#include "endpoints/receive/stage_transaction.h"
#include "exchange/binding.h"
#include "exchange/names.h"
#include "exchange/queue.h"

#include <stdalign.h>
#include <string.h>
#include <sys/param.h>

/* On a shared queue, whatever one subscriber holds the others cannot take. */
enum { PRIVATE_PREFETCH = 256, SHARED_PREFETCH = 32 };

static const struct subscriber_kind topic_subscriber = {
    .name = "a topic subscriber",
    .message_kind = WARREN_PUBLICATION,
    .exchange_kind = WARREN_TOPIC_SPACE,
    .size = sizeof(warren_subscriber),
};

static void destroy(warren_listener *listener) {
    json_decref(subscriber_of(listener)->exchange.arguments);
    free(subscriber_of(listener));
}

static bool plan_private_queue(warren_subscriber *subscriber, warren_error *error) {
    static const struct command declare = {.kind = COMMAND_DECLARE_QUEUE, .exclusive = true};
    struct consumer *consumer = &subscriber->listener.consumer;
    char prefix[NAME_SIZE];
    consumer->deletes_queue = consumer->renames_queue = true;
    return name_format(prefix, "queue name", error, NAME_OF_PRIVATE_QUEUES,
                       subscriber->listener.node->settings.space) &&
           consumer_name_privately(consumer, prefix, error) &&
           declarations_add(&consumer->declarations, &declare, error);
}

static bool plan_shared_queue(warren_subscriber *subscriber,
                              const warren_subscriber_options *options, warren_error *error) {
    struct consumer *consumer = &subscriber->listener.consumer;
    const warren_queue *queue = options->queue;
    struct command declare;
    const char *name = queue_choose(&declare, subscriber->listener.node, WARREN_PLAIN_QUEUE,
                                    options->queue_name, queue, error);
    if (!name)
        return false;
    text_format(subscriber->queue_name, NAME_SIZE, "%s", name);
    memcpy(consumer->queue, declare.queue, NAME_SIZE);
    listener_set_queue_kind(&subscriber->listener, queue, &declare);
    consumer->reads_stream = queue && queue->is_retained;
    consumer->hands_back_on_pause = !consumer->delivery_limit.applies && !consumer->reads_stream;
    if (consumer->reads_stream)
        consumer->start.kind = START_NEXT;
    return declarations_add(&consumer->declarations, &declare, error);
}

static bool choose_exchange(warren_subscriber *subscriber, const warren_exchange *chosen,
                            warren_error *error) {
    if (!exchange_choose(&subscriber->exchange, subscriber->listener.node, chosen,
                         subscriber->kind->exchange_kind, error))
        return false;
    json_incref(subscriber->exchange.arguments);
    return true;
}

/* A copy of the state follows the subscriber in memory. */
static warren_subscriber *allocate_with_state(size_t size, const warren_subscriber_options *options,
                                              warren_error *error) {
    const size_t offset = roundup(size, alignof(max_align_t));
    char *block = state_size_check(options->state, options->state_size, error)
                      ? allocate(offset + options->state_size, error)
                      : NULL;
    if (!block)
        return NULL;
    warren_subscriber *subscriber = memset(block, 0, size);
    subscriber->state = options->state_size
                            ? memcpy(block + offset, options->state, options->state_size)
                            : options->state;
    return subscriber;
}

static unsigned default_prefetch(const warren_subscriber_options *options, bool is_shared) {
    const unsigned usual = is_shared ? SHARED_PREFETCH : PRIVATE_PREFETCH;
    const unsigned for_batches = handler_options_batch_prefetch(options, 1);
    return MAX(usual, for_batches);
}

static bool add_batch_stages(warren_listener *listener, const warren_subscriber_options *options,
                             warren_error *error) {
    listener->batch_size = handler_options_batch_size(options);
    listener->consumer.wait_limit.least_prefetch = handler_options_batch_prefetch(options, 0);
    return stage_batch_add(listener, handler_options_batch_wait_ms(options), error) &&
           stage_batch_start_add(listener, error);
}

static bool add_stages(warren_subscriber *subscriber, const warren_subscriber_options *options,
                       warren_error *error) {
    warren_listener *listener = &subscriber->listener;
    const struct stage_type *decoder = subscriber->kind->decoder;
    const unsigned prefetch = listener->consumer.prefetch; /* Before an ordering widens it. */
    if ((options->batch_handler && !add_batch_stages(listener, options, error)) ||
        !listener_add_stages(listener, &options->dispatch, subscriber->state, error) ||
        (decoder && !pipeline_add(listener, decoder, error)) ||
        !stage_admit_message_add(listener, error) ||
        (options->transactional &&
         !(stage_transaction_add(listener, error) && stage_transaction_check(listener, error))))
        return false;
    if (listener->type->is_pulled)
        return stage_pull_add(listener, error);
    if (!options->as_task)
        return stage_run_handler_add(listener, error);
    return stage_concurrency_limit_add(listener, prefetch, error) &&
           stage_task_add(listener, options->stack_size, error);
}

warren_subscriber *subscriber_new(warren_process *process, const struct subscriber_kind *kind,
                                  warren_delivery_handler *handler,
                                  const warren_subscriber_options *options, warren_error *error) {
    static const struct listener_type handled = {.destroy = destroy};
    static const struct listener_type pulled = {.is_pulled = true, .destroy = destroy};
    static const warren_subscriber_options defaults;
    options = options ? options : &defaults;
    if (!process_on_node_given(process, error) || !options_known(options, error) ||
        !handler_options_check(options, handler, error))
        return NULL;
    warren_subscriber *subscriber = allocate_with_state(kind->size, options, error);
    if (!subscriber)
        return NULL;
    subscriber->kind = kind;
    subscriber->handler = handler;
    subscriber->batch_handler = options->batch_handler;
    subscriber->is_json_only = options->json_only;

    warren_listener *listener = &subscriber->listener;
    const bool is_shared = options->queue || options->queue_name;
    if (listener_init(listener, process, handler || options->batch_handler ? &handled : &pulled,
                      error) &&
        listener_set_prefetch(listener, options->prefetch, default_prefetch(options, is_shared),
                              error) &&
        choose_exchange(subscriber, options->exchange, error) &&
        (is_shared ? plan_shared_queue(subscriber, options, error)
                   : plan_private_queue(subscriber, error)) &&
        retry_policy_init(&listener->retry, process->node,
                          is_shared && !consumer_reads_stream(&listener->consumer)
                              ? subscriber->queue_name
                              : NULL,
                          &options->retry, error) &&
        add_stages(subscriber, options, error))
        return subscriber;
    listener_release(listener);
    return NULL;
}

static bool describe_binding(struct command *binding, const warren_subscriber *subscriber,
                             enum command_kind kind, const struct command *exchange,
                             const char *pattern, const json_t *arguments, warren_error *error) {
    const char *everything = subscriber->kind->everything;
    const bool is_everything = everything && pattern && strcmp(pattern, everything) == 0;
    /* Every type of exchange can give it that, so it is checked as "" is. */
    if (!binding_command(binding, kind, subscriber->listener.node, exchange,
                         is_everything ? "" : pattern, arguments, error))
        return false;
    return !is_everything || text_format(binding->key, NAME_SIZE, "%s", pattern);
}

static bool plan_pattern(warren_subscriber *subscriber, const char *pattern, warren_error *error) {
    const struct command *exchange = &subscriber->exchange;
    struct declarations *declarations = &subscriber->listener.consumer.declarations;
    struct command bind;
    return describe_binding(&bind, subscriber, COMMAND_BIND, exchange, pattern, NULL, error) &&
           declarations_add(declarations, exchange, error) &&
           declarations_add(declarations, &bind, error);
}

warren_subscriber *subscriber_start(warren_subscriber *subscriber, const char *pattern,
                                    warren_error *error) {
    if (!subscriber)
        return NULL;
    const char *name = subscriber->queue_name[0] || !pattern ? subscriber->queue_name : pattern;
    if ((!pattern || plan_pattern(subscriber, pattern, error)) &&
        meter_open(&subscriber->listener.meter, subscriber->listener.node, WARREN_SUBSCRIBER,
                   *name ? name : subscriber->exchange.exchange, NULL, error))
        return listener_open(&subscriber->listener, error) ? subscriber : NULL;
    listener_release(&subscriber->listener);
    return NULL;
}

warren_subscriber *warren_subscriber_open(warren_process *process, const char *pattern,
                                          warren_delivery_handler *handler,
                                          const warren_subscriber_options *options,
                                          warren_error *error) {
    return subscriber_start(subscriber_new(process, &topic_subscriber, handler, options, error),
                            pattern, error);
}

void warren_subscriber_close(warren_subscriber *subscriber) {
    if (subscriber)
        listener_close(&subscriber->listener);
}

warren_listener *warren_subscriber_listener(warren_subscriber *subscriber) {
    return subscriber ? &subscriber->listener : NULL;
}

bool subscriber_is(const warren_subscriber *subscriber, const struct subscriber_kind *kind,
                   warren_error *error) {
    return handle_given(subscriber, "subscriber", error) &&
           (subscriber->kind == kind || error_set(error, WARREN_INVALID, "this is %s, not %s",
                                                  subscriber->kind->name, kind->name));
}

static bool change(warren_subscriber *subscriber, enum command_kind kind,
                   const struct command *exchange, const char *pattern, const json_t *arguments,
                   warren_error *error) {
    struct command binding;
    if (!describe_binding(&binding, subscriber, kind, exchange, pattern, arguments, error))
        return false;
    const bool is_changed =
        listener_change_binding(&subscriber->listener, exchange, &binding, error);
    json_decref(binding.arguments);
    return is_changed;
}

bool subscriber_change(warren_subscriber *subscriber, enum command_kind kind,
                       const struct command *exchange, const char *pattern, warren_error *error) {
    return change(subscriber, kind, exchange, pattern, NULL, error);
}

/* Takes `arguments`. */
static bool change_topics(warren_subscriber *subscriber, enum command_kind kind,
                          const char *pattern, json_t *arguments, warren_error *error) {
    const bool is_changed =
        subscriber_is(subscriber, &topic_subscriber, error) &&
        change(subscriber, kind, &subscriber->exchange, pattern, arguments, error);
    json_decref(arguments);
    return is_changed;
}

bool warren_subscribe(warren_subscriber *subscriber, const char *pattern, warren_error *error) {
    return change_topics(subscriber, COMMAND_BIND, pattern, NULL, error);
}

bool warren_unsubscribe(warren_subscriber *subscriber, const char *pattern, warren_error *error) {
    return change_topics(subscriber, COMMAND_UNBIND, pattern, NULL, error);
}

bool warren_subscribe_with(warren_subscriber *subscriber, const char *pattern, json_t *arguments,
                           warren_error *error) {
    return change_topics(subscriber, COMMAND_BIND, pattern, arguments, error);
}

bool warren_unsubscribe_with(warren_subscriber *subscriber, const char *pattern, json_t *arguments,
                             warren_error *error) {
    return change_topics(subscriber, COMMAND_UNBIND, pattern, arguments, error);
}
