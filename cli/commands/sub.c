/* `warren sub`: prints the messages that match, or runs a command for each. Main thread. */
#include "bindings.h"
#include "command.h"
#include "output.h"
#include "receiving.h"

#include <limits.h>

static warren_subscriber_options options;
static warren_ordering_options ordering;
static const char *exchange;

static const struct flag flags[] = {
    {"exchange", "NAME", flag_text, &exchange,
     "Binds to this exchange. Only a direct one needs a PATTERN: its keys."},
    MATCH_FLAGS,
    WORK_FLAGS(options),
    {"foreign", NULL, flag_switch, &receiving_is_foreign,
     "Takes --queue as a whole name. The queue must exist."},
    CONSUMER_FLAGS(options.dispatch),
    {"ordered", NULL, flag_switch, &options.dispatch.ordered,
     "Puts numbered messages in order, and drops duplicates."},
    {"gap-timeout", "DURATION", flag_duration, &ordering.gap_timeout_ms,
     "How long --ordered waits for a missing number. Default: 5s."},
    ENVELOPE_FLAG,
    COUNT_FLAG,
    PREFETCH_FLAG,
    {0},
};

/* Another client may send a topic that is not UTF-8. json_string leaves it out. */
static json_t *describe(const warren_delivery *delivery) {
    json_t *metadata = json_object();
    json_object_set_new(metadata, "topic", json_string(warren_delivery_topic(delivery)));
    json_object_set_new(metadata, "redelivered",
                        json_boolean(warren_delivery_is_redelivered(delivery)));
    return metadata;
}

static void handle(warren_delivery *delivery, void *state) {
    receiving_handle(delivery, output_in_envelopes ? describe(delivery) : NULL);
}

static bool check_flags(const char *pattern) {
    if (receiving_is_foreign && !options.queue_name)
        return complain("--foreign needs --queue");
    if (!bindings_check_flags(exchange))
        return false;
    if (!pattern && !options.queue_name && !exchange)
        return complain("sub needs a PATTERN, such as '#' for everything, --exchange or --queue");
    return options.dispatch.ordered || !ordering.gap_timeout_ms ||
           complain("--gap-timeout needs --ordered");
}

static bool subscribe(void *subscriber, const char *pattern, json_t *arguments,
                      warren_error *error) {
    return warren_subscribe_with(subscriber, pattern, arguments, error);
}

static warren_subscriber *open_subscriber(warren_process *process, const char *const *patterns,
                                          warren_error *error) {
    if (exchange && !(options.exchange = bindings_open_source(warren_process_node(process),
                                                              exchange, patterns, error)))
        return NULL;
    if (!receiving_open_queue(process, &options, error))
        return NULL;
    /* The first pattern also names the subscriber in the log. */
    const char *first = bindings_matches.count ? NULL : *patterns;
    warren_subscriber *subscriber = warren_subscriber_open(process, first, handle, &options, error);
    if (subscriber && (first ? patterns[1] : exchange))
        bindings_apply(first ? patterns + 1 : patterns, subscribe, subscriber, error);
    return subscriber;
}

static enum exit_status run(const char *const *patterns) {
    if (!check_flags(*patterns) || !receiving_prepare(&options))
        return EXIT_USAGE;
    options.dispatch.ordering = options.dispatch.ordered ? &ordering : NULL;

    warren_error error = {0};
    warren_process *process = listening_open("sub", &error);
    return receiving_run(process, open_subscriber(process, patterns, &error), &error);
}

const struct command sub_command = {
    .name = "sub",
    .operands = "[PATTERN]...",
    .max_operands = INT_MAX,
    .summary = "Prints the messages whose topics match, or runs a command for each.",
    .notes = "In a pattern, * is one word and # any number; quote it for the shell.\n"
             "A queue keeps every pattern that it was ever given, and then needs none.\n"
             "--match n=5 matches both the number and the text.\n"
             "Example: warren sub 'job.#' --queue jobs --exec ./work.sh",
    .flags = flags,
    .run = run,
};
