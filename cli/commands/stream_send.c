/* `warren stream send`: sends packets on a route, and by default retains it. Main thread. */
#include "command.h"
#include "connection.h"
#include "sending.h"
#include "stream_flags.h"

static warren_stream_publisher_options options = {.publisher.persistent = true};
static warren_retention retention;
static bool is_live;
static uint64_t chunk_size;
static struct sending sending;

static const struct flag flags[] = {
    POINT_FLAG(&options.point),
    {"stream-id", "ID", flag_text, &options.stream_id, "Marks each packet. Default: the route."},
    RETENTION_FLAGS(retention),
    {"no-retain", NULL, flag_switch, &is_live, "Does not start to retain the route."},
    {"raw", "SIZE", flag_size, &chunk_size, "Cuts standard input into binary packets."},
    PACKED_FLAG(options.publisher),
    HEADER_FLAGS,
    {0},
};

static bool send_packet(warren_publisher *publisher, warren_message *packet,
                        const warren_publish_options *publishing, warren_error *error) {
    return warren_stream_send(publisher, packet, publishing, error);
}

static bool check_flags(const char *json) {
    if (is_live && (retention.max_bytes || retention.max_age_seconds))
        return complain("--no-retain takes no limits");
    if (chunk_size > MAX_BODY_SIZE)
        return complain("a packet holds at most %d bytes", MAX_BODY_SIZE);
    return !chunk_size || !json || complain("--raw reads standard input, and takes no JSON");
}

static enum exit_status run(const char *const *operands) {
    warren_message *body = NULL;
    if (!check_flags(operands[1]) || (operands[1] && !(body = body_from_operand(operands[1]))))
        return EXIT_USAGE;
    options.retention = is_live ? NULL : &retention;

    warren_node *node = connection_open(&sending.error);
    sending.publisher = warren_stream_publisher_open(connection_basic(node, &sending.error),
                                                     operands[0], &options, &sending.error);
    sending.send = send_packet;
    const enum exit_status status = body         ? sending_one(&sending, body)
                                    : chunk_size ? sending_chunks(&sending, chunk_size)
                                                 : sending_lines(&sending);
    warren_node_close(node);
    return status;
}

const struct command stream_send_command = {
    .name = "stream send",
    .operands = "ROUTE [JSON|-]",
    .min_operands = 1,
    .max_operands = 2,
    .summary = "Sends packets along a route, and has the broker keep them.",
    .notes = "With no JSON, each line of standard input is a packet.\n"
             "Example: seq 3 | warren stream send oslo.wind --retain-for 7d",
    .flags = flags,
    .run = run,
};
