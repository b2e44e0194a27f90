/* `warren sub`: prints the messages that match, or runs a command for each. Main thread. */
#include "command.h"
#include "output.h"
#include "receiving.h"

#include <limits.h>

static warren_subscriber_options options;
static warren_ordering_options ordering;

static const struct flag flags[] = {
    WORK_FLAGS(options),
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
    if (!pattern && !options.queue_name)
        return complain("sub needs a PATTERN, such as '#' for everything, or --queue");
    return options.dispatch.ordered || !ordering.gap_timeout_ms ||
           complain("--gap-timeout needs --ordered");
}

static enum exit_status run(const char *const *patterns) {
    if (!check_flags(*patterns) || !receiving_prepare(&options))
        return EXIT_USAGE;
    options.dispatch.ordering = options.dispatch.ordered ? &ordering : NULL;

    warren_error error = {0};
    warren_process *process = listening_open("sub", &error);
    warren_subscriber *subscriber =
        receiving_open_queue(process, &options, &error)
            ? warren_subscriber_open(process, *patterns, handle, &options, &error)
            : NULL;
    while (*patterns && *++patterns && !error.kind)
        warren_subscribe(subscriber, *patterns, &error);
    return receiving_run(process, subscriber, &error);
}

const struct command sub_command = {
    .name = "sub",
    .operands = "PATTERN...",
    .max_operands = INT_MAX,
    .summary = "Prints the messages whose topics match, or runs a command for each.",
    .notes = "In a pattern, * is one word and # any number; quote it for the shell.\n"
             "A queue keeps every pattern that it was ever given, and then needs none.\n"
             "Example: warren sub 'job.#' --queue jobs --exec ./work.sh",
    .flags = flags,
    .run = run,
};
