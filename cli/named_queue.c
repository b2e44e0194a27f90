/* Lets a command use a queue, whoever declared it. Main thread. */
#include "named_queue.h"

#include "foreign.h"
#include "probe.h"
#include "report.h"

/* The new queue would get none of the messages that the user probably wants. */
static void warn_of_foreign_queue(warren_node *node, warren_queue_kind kind, const char *name) {
    if (probe_queue(node, kind, name) == WARREN_NOT_FOUND &&
        probe_queue(node, WARREN_FOREIGN_QUEUE, name) == WARREN_OK)
        complain(
            "warning: creating a queue in the space; to use the existing \"%s\", add --foreign",
            name);
}

warren_queue *named_queue_open(warren_node *node, warren_queue_kind kind, const char *name,
                               bool *is_retained, warren_error *error) {
    if (!node)
        return NULL;
    warn_of_foreign_queue(node, kind, name);
    /* A plain handle comes first, because only that creates the queue again if it is deleted. */
    warren_error refusal = {0};
    if (probe_declare_queue(node, kind, name, NULL, &refusal))
        return warren_queue_open(node, kind, name, NULL, error);
    warren_queue_options as_it_is = {.existing = true};
    if ((refusal.kind != WARREN_CONFLICT && refusal.kind != WARREN_DENIED) ||
        !probe_declare_queue(node, kind, name, &as_it_is, NULL)) {
        *error = refusal;
        return NULL;
    }
    as_it_is.retained = probe_is_stream(node, kind, name);
    if (is_retained)
        *is_retained = as_it_is.retained;
    return warren_queue_open(node, kind, name, &as_it_is, error);
}

warren_queue *named_queue_open_foreign(warren_node *node, const char *name, bool *is_retained,
                                       warren_error *error) {
    warren_queue *queue = foreign_queue_open(node, name, error);
    *is_retained = queue && probe_is_stream(node, WARREN_FOREIGN_QUEUE, name);
    if (!*is_retained)
        return queue;
    return warren_queue_open(node, WARREN_FOREIGN_QUEUE, name,
                             &(warren_queue_options){.retained = true}, error);
}
