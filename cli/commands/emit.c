/* `warren emit`: emits one event, or one for each line of input. Main thread. */
#include "command.h"
#include "connection.h"
#include "sending.h"

#include <sys/stat.h>
#include <unistd.h>
#include <warren/event.h>

static const char *type;
static warren_event_publisher_options publishing = {.publisher.persistent = true};
static warren_emit_options options;
static warren_process_options identity;
static struct sending sending;

static const struct flag flags[] = {
    {"sub-type", "PATH", flag_text, &options.sub_type, "The event's sub type."},
    {"origin", "NAME", flag_text, &options.origin, "Where it happened. Default: warren."},
    {"origin-type", "NAME", flag_text, &options.origin_type, "What kind of thing the origin is."},
    {"actor", "NAME", flag_text, &identity.actor, "Who caused it."},
    UNROUTABLE_FLAG(publishing.publisher),
    PACKED_FLAG(publishing.publisher),
    HEADER_FLAGS,
    DELAY_FLAGS(sending),
    {0},
};

static bool emit(warren_publisher *publisher, warren_message *message,
                 const warren_publish_options *publish, warren_error *error) {
    options.publish = *publish;
    return warren_emit(publisher, type, message, &options, error);
}

/* Whether standard input is a pipe or a file. A terminal and /dev/null are character devices. */
static bool has_input(void) {
    struct stat input;
    return fstat(STDIN_FILENO, &input) == 0 && !S_ISCHR(input.st_mode);
}

static enum exit_status run(const char *const *operands) {
    if (!sending_check_flags(&sending))
        return EXIT_USAGE;
    type = operands[0];
    warren_message *body = NULL;
    if ((operands[1] || !has_input()) && !(body = body_from_operand(operands[1])))
        return EXIT_USAGE;

    warren_node *node = connection_open(&sending.error);
    warren_process *process = connection_process(node, "warren", &identity, &sending.error);
    if (process && warren_process_start(process, &sending.error))
        sending.publisher = warren_event_publisher_open(process, &publishing, &sending.error);
    sending.send = emit;
    const enum exit_status status = body ? sending_one(&sending, body) : sending_lines(&sending);
    if (status == EXIT_DONE && !sending.sent)
        complain("the input is empty, so no event was emitted");
    warren_node_close(node);
    return status;
}

const struct command emit_command = {
    .name = "emit",
    .operands = "TYPE [JSON|-]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "Emits an event.",
    .notes = "With no JSON: an event per line of a pipe or a file, or else one with no body.\n"
             "Example: warren emit order.placed '{\"id\": 7}' --origin shop-1",
    .flags = flags,
    .run = run,
};
