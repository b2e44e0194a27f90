/* `warren stream read`: prints live packets, or replays a retained route. Main thread. */
#include "command.h"
#include "output.h"
#include "receiving.h"
#include "stream_flags.h"

static warren_stream_subscriber_options options;

static const struct flag flags[] = {
    POINT_FLAG(&options.point),
    {"from", "PLACE", flag_start, &options, "first, last, next, an offset, an age or a time."},
    RAW_FLAG,
    ENVELOPE_FLAG,
    COUNT_FLAG,
    PREFETCH_FLAG,
    {0},
};

/* Another client may send a name that is not UTF-8. json_string leaves it out. */
static json_t *describe(const warren_delivery *packet) {
    json_t *metadata = json_object();
    json_object_set_new(metadata, "point", json_string(warren_packet_point(packet)));
    json_object_set_new(metadata, "route", json_string(warren_packet_route(packet)));
    json_object_set_new(metadata, "stream_id", json_string(warren_packet_stream_id(packet)));
    if (options.from)
        json_object_set_new(metadata, "offset", json_integer(warren_packet_offset(packet)));
    return metadata;
}

static void handle(warren_delivery *packet, void *state) {
    receiving_handle(packet, output_in_envelopes ? describe(packet) : NULL);
}

static enum exit_status run(const char *const *operands) {
    if (!output_check_flags())
        return EXIT_USAGE;
    warren_error error = {0};
    options.subscriber.prefetch = (unsigned)listening_prefetch;
    receiving_is_replay = options.from != WARREN_LIVE;
    warren_process *process = listening_open("stream-read", &error);
    warren_subscriber *subscriber =
        warren_stream_subscriber_open(process, operands[0], handle, &options, &error);
    return receiving_run(process, subscriber, &error);
}

const struct command stream_read_command = {
    .name = "stream read",
    .operands = "ROUTE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Prints a route's packets, new or kept.",
    .notes = "Without --from it prints packets as they pass, and ROUTE may have * and #.\n"
             "--envelope shows each offset; to resume, give --from the last one plus 1.\n"
             "Example: warren stream read oslo.wind --from first --count 3",
    .flags = flags,
    .run = run,
};
