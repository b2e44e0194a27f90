/* Lets a command use a named queue or a service's queue, whoever declared it. Main thread. */
#include "named_queue.h"

#include <stdlib.h>
#include <string.h>

enum { DECIMAL = 10 };

/* The handle does not stay open, or it would declare the queue again after each reconnect. */
static bool declare(warren_node *node, warren_queue_kind kind, const char *name,
                    const warren_queue_options *options, warren_error *error) {
    warren_queue *queue = warren_queue_open(node, kind, name, options, error);
    const bool is_declared = warren_queue_declare(queue, error);
    warren_queue_close(queue);
    return is_declared;
}

/* AMQP cannot ask for a queue's type, but a conflict names the first argument that differs. Only a
 * stream's size limit comes before those that no other queue has. */
static bool is_stream(warren_node *node, warren_queue_kind kind, const char *name,
                      warren_error conflict) {
    static const char value[] = "current is the value '";
    const char *size = strstr(conflict.message, value);
    if (size && strstr(conflict.message, "arg 'x-max-length-bytes'")) {
        const warren_queue_options sized = {.max_bytes =
                                                strtoull(size + strlen(value), NULL, DECIMAL)};
        declare(node, kind, name, &sized, &conflict);
    }
    return strstr(conflict.message, "current is the value 'stream'") ||
           strstr(conflict.message, "current is 'stream'") ||
           strstr(conflict.message, "arg 'x-max-age'") ||
           strstr(conflict.message, "arg 'x-stream-");
}

warren_queue *named_queue_open(warren_node *node, warren_queue_kind kind, const char *name,
                               bool *is_retained, warren_error *error) {
    /* A plain handle comes first, because only that creates the queue again if it is deleted. */
    warren_error refusal = {0};
    if (!node || declare(node, kind, name, NULL, &refusal))
        return warren_queue_open(node, kind, name, NULL, error);
    warren_queue_options as_it_is = {.existing = true};
    if ((refusal.kind != WARREN_CONFLICT && refusal.kind != WARREN_DENIED) ||
        !declare(node, kind, name, &as_it_is, NULL)) {
        *error = refusal;
        return NULL;
    }
    as_it_is.retained = is_stream(node, kind, name, refusal);
    if (is_retained)
        *is_retained = as_it_is.retained;
    return warren_queue_open(node, kind, name, &as_it_is, error);
}
