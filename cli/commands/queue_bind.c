/* `warren queue bind` and `unbind`: choose what a queue collects. Main thread. */
#include "bindings.h"
#include "command.h"
#include "connection.h"
#include "foreign.h"
#include "named_queue.h"
#include "queue_flags.h"

#include <limits.h>

static bool binds_events;
static const char *point;
static const char *exchange_name;

static const struct flag flags[] = {
    {"events", NULL, flag_switch, &binds_events, "PATTERN is for the routing keys of events."},
    {"point", "NAME", flag_text, &point, "PATTERN is for the routes of this exchange point."},
    {"exchange", "NAME", flag_text, &exchange_name, "PATTERN is for this exchange."},
    MATCH_FLAGS,
    QUEUE_KIND_FLAGS,
    {0},
};

struct link {
    warren_queue *queue;
    const warren_exchange *exchange;
};

static bool add_binding(void *state, const char *pattern, json_t *arguments, warren_error *error) {
    const struct link *link = state;
    return warren_queue_bind_with(link->queue, link->exchange, pattern, arguments, error);
}

static bool remove_binding(void *state, const char *pattern, json_t *arguments,
                           warren_error *error) {
    const struct link *link = state;
    return warren_queue_unbind_with(link->queue, link->exchange, pattern, arguments, error);
}

/* A queue that exists is taken as it is, whatever its settings. */
static warren_queue *open_queue(warren_node *node, const char *name, bool may_create,
                                warren_error *error) {
    if (queue_is_foreign)
        return foreign_queue_open(node, name, error);
    if (may_create)
        return named_queue_open(node, queue_flags_kind(), name, NULL, error);
    warren_queue *queue = warren_queue_open(node, queue_flags_kind(), name, NULL, error);
    warren_queue_stats stats;
    if (warren_queue_get_stats(queue, &stats, error))
        return queue;
    foreign_add_hint(node, name, error);
    return NULL;
}

static warren_exchange *open_exchange(warren_node *node, const char *const *patterns,
                                      warren_error *error) {
    if (point)
        return warren_exchange_open(node, WARREN_POINT, point, error);
    if (exchange_name)
        return bindings_open_source(node, exchange_name, patterns, error);
    return warren_exchange_open(node, binds_events ? WARREN_EVENT_SPACE : WARREN_TOPIC_SPACE, NULL,
                                error);
}

static bool check_flags(const char *pattern) {
    if (binds_events + (point != NULL) + (exchange_name != NULL) > 1)
        return complain("choose one of --events, --point and --exchange");
    if (!queue_flags_check() || !bindings_check_flags(exchange_name))
        return false;
    return pattern || exchange_name ||
           complain("a binding needs a PATTERN, such as '#' for everything, or --exchange");
}

static enum exit_status run_binding(const char *const *operands, binding_change *change) {
    if (!check_flags(operands[1]))
        return EXIT_USAGE;
    warren_error error = {0};
    warren_node *node = connection_open(&error);
    struct link link = {.exchange = open_exchange(node, operands + 1, &error)};
    if (link.exchange &&
        (link.queue = open_queue(node, operands[0], change == add_binding, &error)))
        bindings_apply(operands + 1, change, &link, &error);
    return connection_close(node, &error);
}

static enum exit_status run_bind(const char *const *operands) {
    return run_binding(operands, add_binding);
}

static enum exit_status run_unbind(const char *const *operands) {
    return run_binding(operands, remove_binding);
}

const struct command queue_bind_command = {
    .name = "queue bind",
    .operands = "NAME [PATTERN]...",
    .min_operands = 1,
    .max_operands = INT_MAX,
    .summary = "Has a queue collect the topics that match, and creates it if need be.",
    .notes = "With --exchange alone, it collects all of a fanout, topic or headers exchange.\n"
             "--match n=5 matches both the number and the text. A --foreign queue must exist.\n"
             "Example: warren queue bind jobs 'job.#'",
    .flags = flags,
    .run = run_bind,
};

const struct command queue_unbind_command = {
    .name = "queue unbind",
    .operands = "NAME [PATTERN]...",
    .min_operands = 1,
    .max_operands = INT_MAX,
    .summary = "Takes a pattern from a queue. What it has collected stays.",
    .notes = "Example: warren queue unbind jobs 'job.#'",
    .flags = flags,
    .run = run_unbind,
};
