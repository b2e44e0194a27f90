/* `warren pub`: publishes one message, or one for each line of input. Main thread. */
#include "command.h"
#include "connection.h"
#include "foreign.h"
#include "sending.h"

static warren_publisher_options options;
static const char *exchange;
static bool is_foreign;
static struct sending sending;

static const struct flag flags[] = {
    {"exchange", "NAME", flag_text, &exchange, "Publishes there, with TOPIC as the routing key."},
    {"foreign", NULL, flag_switch, &is_foreign, "TOPIC is a queue's whole name at the broker."},
    TEXT_FLAG,
    {"ordered", NULL, flag_switch, &options.ordered, "Numbers the messages, for sub --ordered."},
    {"persistent", NULL, flag_switch, &options.persistent,
     "In a named queue, they outlast a restart of the broker."},
    UNROUTABLE_FLAG(options),
    PACKED_FLAG(options),
    HEADER_FLAGS,
    PROPERTY_FLAGS,
    TTL_FLAG,
    DELAY_FLAGS(sending),
    COMPRESS_FLAG,
    {0},
};

static bool publish(warren_publisher *publisher, warren_message *message,
                    const warren_publish_options *publishing, warren_error *error) {
    return warren_publish(publisher, NULL, message, publishing, error);
}

static warren_publisher *open_publisher(warren_node *node, const char *topic, warren_error *error) {
    if (is_foreign && !(options.queue = foreign_queue_open(node, topic, error)))
        return NULL;
    if (exchange && !(options.exchange = foreign_exchange_open(node, exchange, error)))
        return NULL;
    return warren_publisher_open(connection_basic(node, error), is_foreign ? NULL : topic, &options,
                                 error);
}

static bool check_flags(void) {
    if (exchange && is_foreign)
        return complain("choose --exchange or --foreign");
    return sending_check_flags(&sending);
}

static enum exit_status run(const char *const *operands) {
    body_has_text_flag = true;
    warren_message *body = NULL;
    if (!check_flags() || (operands[1] && !(body = body_from_operand(operands[1]))))
        return EXIT_USAGE;

    warren_node *node = connection_open(&sending.error);
    sending.publisher = open_publisher(node, operands[0], &sending.error);
    sending.send = publish;
    const enum exit_status status = body ? sending_one(&sending, body) : sending_lines(&sending);
    warren_node_close(node);
    return status;
}

const struct command pub_command = {
    .name = "pub",
    .operands = "TOPIC [BODY|-]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "Publishes to a topic, and waits for the broker to confirm.",
    .notes =
        "BODY is JSON, unless you pass --text. With no BODY, each line of standard input is a\n"
        "message; with -, all of it is one.\n"
        "Example: warren pub oslo.temperature -3.5",
    .flags = flags,
    .run = run,
};
