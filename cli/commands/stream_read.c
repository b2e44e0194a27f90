/* `warren stream read`: prints packets as they pass, or replays a retained route. Main thread. */
#include "command.h"
#include "output.h"
#include "receiving.h"
#include "stream_flags.h"

#include <stdio.h>

static warren_stream_subscriber_options options;
static bool is_raw;

static const struct flag flags[] = {
    POINT_FLAG(&options.point),
    {"from", "PLACE", flag_start, &options, "first, last, next, an offset, an age or a time."},
    {"raw", NULL, flag_switch, &is_raw, "Writes the bytes alone, with no line breaks."},
    ENVELOPE_FLAG,
    COUNT_FLAG,
    PREFETCH_FLAG,
    {0},
};

/* A name that is not UTF-8, as another client may send, is left out. */
static json_t *describe(const warren_delivery *packet) {
    json_t *metadata = json_object();
    json_object_set_new(metadata, "point", json_string(warren_packet_point(packet)));
    json_object_set_new(metadata, "route", json_string(warren_packet_route(packet)));
    json_object_set_new(metadata, "stream_id", json_string(warren_packet_stream_id(packet)));
    if (options.from)
        json_object_set_new(metadata, "offset", json_integer(warren_packet_offset(packet)));
    return metadata;
}

static bool write_bytes(const warren_message *message) {
    fwrite(warren_message_data(message), 1, warren_message_size(message), stdout);
    return output_flush();
}

static void print_packet(warren_delivery *packet, void *state) {
    warren_message *message = warren_delivery_message(packet);
    receiving_settle(
        packet, is_raw ? write_bytes(message)
                       : output_message(message, output_in_envelopes ? describe(packet) : NULL));
}

static enum exit_status run(const char *const *operands) {
    if (is_raw && output_in_envelopes) {
        complain("choose --raw or --envelope");
        return EXIT_USAGE;
    }
    warren_error error = {0};
    options.subscriber.prefetch = (unsigned)listening_prefetch;
    warren_process *process = listening_open("stream-read", &error);
    warren_subscriber *subscriber =
        warren_stream_subscriber_open(process, operands[0], print_packet, &options, &error);
    return receiving_run(process, subscriber, &error);
}

const struct command stream_read_command = {
    .name = "stream read",
    .operands = "ROUTE",
    .least_operands = 1,
    .most_operands = 1,
    .summary = "Prints a route's packets, new or kept.",
    .notes = "Without --from it prints packets as they pass, and ROUTE may have * and #.\n"
             "--envelope shows each offset; to resume, give --from the last one plus 1.\n"
             "Example: warren stream read oslo.wind --from first --count 3",
    .flags = flags,
    .run = run,
};
