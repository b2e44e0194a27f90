/* `warren pub`: publishes one message, or one for each line of input. Main thread. */
#include "command.h"
#include "connection.h"
#include "sending.h"

static warren_publisher_options options;
static struct sending sending;

static const struct flag flags[] = {
    {"ordered", NULL, flag_switch, &options.ordered, "Numbers the messages, for sub --ordered."},
    {"persistent", NULL, flag_switch, &options.persistent,
     "In a named queue, they outlast a restart of the broker."},
    UNROUTABLE_FLAG(options),
    PACKED_FLAG(options),
    HEADER_FLAG(&sending.headers),
    {0},
};

static bool publish(warren_publisher *publisher, warren_message *message,
                    const warren_publish_options *publishing, warren_error *error) {
    return warren_publish(publisher, NULL, message, publishing, error);
}

static enum exit_status run(const char *const *operands) {
    warren_message *body = NULL;
    if (operands[1] && !(body = body_from_operand(operands[1])))
        return EXIT_USAGE;

    warren_node *node = connection_open(&sending.error);
    sending.publisher = warren_publisher_open(connection_basic(node, &sending.error), operands[0],
                                              &options, &sending.error);
    sending.send = publish;
    const enum exit_status status = body ? sending_one(&sending, body) : sending_lines(&sending);
    warren_node_close(node);
    return status;
}

const struct command pub_command = {
    .name = "pub",
    .operands = "TOPIC [JSON|-]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "Publishes to a topic, and waits for the broker to confirm.",
    .notes = "With no JSON, each line of standard input is a message; with -, all of it is one.\n"
             "Example: warren pub oslo.temperature -3.5",
    .flags = flags,
    .run = run,
};
