/* Opens queues and exchanges by their whole names at the broker. Main thread. */
#include "foreign.h"

#include "probe.h"
#include "report.h"

#include <string.h>

warren_queue *foreign_queue_open(warren_node *node, const char *name, warren_error *error) {
    warren_queue *queue = warren_queue_open(node, WARREN_FOREIGN_QUEUE, name, NULL, error);
    warren_error failure;
    /* Another connection's exclusive queue exists, and anyone may publish to it. */
    if (!queue || warren_queue_declare(queue, &failure) ||
        strstr(failure.message, "RESOURCE_LOCKED"))
        return queue;
    *error = failure;
    if (error->kind == WARREN_NOT_FOUND)
        report_add_hint(error, "start its owner, or run: warren queue declare %s --foreign", name);
    return NULL;
}

warren_exchange *foreign_exchange_open(warren_node *node, const char *name, warren_error *error) {
    warren_exchange *exchange = warren_exchange_open(node, WARREN_FOREIGN_EXCHANGE, name, error);
    if (!exchange || warren_exchange_declare(exchange, error))
        return exchange;
    if (error->kind == WARREN_NOT_FOUND)
        report_add_hint(error, "start its owner, or run: warren exchange declare %s --type TYPE",
                        name);
    return NULL;
}

void foreign_add_hint(warren_node *node, const char *name, warren_error *error) {
    if (error->kind == WARREN_NOT_FOUND &&
        probe_queue(node, WARREN_FOREIGN_QUEUE, name) == WARREN_OK)
        report_add_hint(error, "for the queue of that whole name, add --foreign");
}
