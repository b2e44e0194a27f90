/* `warren queue declare`: creates a queue with settings. Main thread. */
#include "command.h"
#include "connection.h"
#include "declare_flags.h"
#include "queue_flags.h"

static warren_queue_options options;
static uint64_t max_priority;

static const struct flag flags[] = {
    QUEUE_KIND_FLAGS,
    {"quorum", NULL, flag_switch, &options.quorum, "Replicates it across a cluster."},
    {"max-priority", "N", flag_number, &max_priority, "Delivers by priority, from N down to 0.",
     .min = 1, .max = UINT8_MAX},
    DECLARE_FLAGS(options, "consumer"),
    {0},
};

static enum exit_status run(const char *const *operands) {
    if (!queue_flags_check())
        return EXIT_USAGE;
    options.create = queue_is_foreign;
    options.max_priority = (uint32_t)max_priority;
    options.arguments = declare_arguments;
    warren_error error = {0};
    warren_node *node = connection_open(&error);
    warren_queue_declare(warren_queue_open(node, queue_flags_kind(), operands[0], &options, &error),
                         &error);
    declare_add_hint(&error, options.transient);
    return connection_close(node, &error);
}

const struct command queue_declare_command = {
    .name = "queue declare",
    .operands = "NAME",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Creates a queue, or checks that it has these settings.",
    .notes = "If the queue exists with other settings, the error names one that differs.\n"
             "Example: warren queue declare jobs --foreign --arg x-dead-letter-exchange=failed",
    .flags = flags,
    .run = run,
};
