/* Reads the options that say how a subscriber's handler is called. No state. */
#include "endpoints/pubsub/handler_options.h"

#include "core/error.h"
#include "core/limits.h"

#include <sys/param.h>

enum {
    DEFAULT_BATCH_SIZE = 100,
    DEFAULT_BATCH_WAIT_MS = 100,
    MOST_DEFAULT_PREFETCH = 50000, /* It leaves room for an ordering's window. */
};

static bool check_task(const warren_subscriber_options *options, bool has_handler,
                       warren_error *error) {
    if (!options->as_task)
        return !options->stack_size || error_set(error, WARREN_INVALID, "stack_size needs as_task");
    if (!has_handler)
        return error_set(error, WARREN_INVALID, "as_task needs a handler to run");
    if (options->transactional)
        return error_set(error, WARREN_INVALID,
                         "transactional cannot go with as_task, since one connection to a database "
                         "cannot interleave transactions");
    return option_at_most("with as_task, prefetch", options->prefetch, LIMIT_TASKS, error);
}

static bool check_batch(const warren_subscriber_options *options, warren_delivery_handler *handler,
                        warren_error *error) {
    if (!options->batch_handler)
        return (!options->batch_size && !options->batch_wait_ms) ||
               error_set(error, WARREN_INVALID, "%s needs a batch_handler",
                         options->batch_size ? "batch_size" : "batch_wait_ms");
    if (handler)
        return error_set(error, WARREN_INVALID,
                         "a subscriber has a handler or a batch_handler, not both");
    if (options->transactional)
        return error_set(error, WARREN_INVALID,
                         "transactional cannot go with a batch_handler, since each message has a "
                         "transaction of its own");
    if (options->prefetch && options->batch_size > options->prefetch)
        return error_set(error, WARREN_INVALID,
                         "a batch_size of %u can never be reached with a prefetch of %u",
                         options->batch_size, options->prefetch);
    return option_at_most("batch_size", options->batch_size, LIMIT_BATCH_SIZE, error);
}

bool handler_options_check(const warren_subscriber_options *options,
                           warren_delivery_handler *handler, warren_error *error) {
    return check_batch(options, handler, error) &&
           check_task(options, handler || options->batch_handler, error);
}

unsigned handler_options_batch_size(const warren_subscriber_options *options) {
    if (!options->batch_handler || options->batch_size)
        return options->batch_size;
    return options->prefetch ? MIN(options->prefetch, DEFAULT_BATCH_SIZE) : DEFAULT_BATCH_SIZE;
}

unsigned handler_options_batch_wait_ms(const warren_subscriber_options *options) {
    return options->batch_wait_ms ? options->batch_wait_ms : DEFAULT_BATCH_WAIT_MS;
}

uint16_t handler_options_batch_prefetch(const warren_subscriber_options *options, unsigned spare) {
    size_t workers = 0;
    while (options->dispatch.workers && options->dispatch.workers[workers])
        workers++;
    const size_t prefetch = (MAX(workers, 1) + spare) * handler_options_batch_size(options);
    return (uint16_t)MIN(prefetch, MOST_DEFAULT_PREFETCH);
}
