/* Sends three readings along a retained route, and only then replays them from the second. */
#include <inttypes.h>
#include <stdio.h>
#include <warren/warren.h>

int main(void) {
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_basic(node);

    const warren_stream_publisher_options for_an_hour = {
        .retention = &(warren_retention){.max_age_seconds = 3600}};
    warren_publisher *mast =
        warren_stream_publisher_open(process, "oslo.wind", &for_an_hour, &error);
    for (int speed = 10; speed < 13; speed++)
        warren_stream_send_json(mast, json_integer(speed), NULL, &error);
    warren_publisher_flush(mast, &error);

    const warren_stream_subscriber_options replay = {.from = WARREN_FROM_OFFSET, .offset = 1};
    warren_subscriber *reader =
        warren_stream_subscriber_open(process, "oslo.wind", NULL, &replay, &error);
    warren_delivery *packet = NULL;
    for (int i = 0; i < 2 && (packet = warren_pull(reader, 20000, &error)); i++) {
        printf("%s #%" PRId64 ": %lld\n", warren_packet_route(packet), warren_packet_offset(packet),
               json_integer_value(warren_delivery_json(packet)));
        warren_ack(packet);
    }
    warren_subscriber_close(reader);
    warren_stream_delete(node, NULL, "oslo.wind", &error);

    if (error.kind != WARREN_OK)
        fprintf(stderr, "stream: %s\n", error.message);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
