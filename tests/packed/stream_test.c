/* Packs in a retained stream, where a whole pack has one offset. */
#include "packed/packs.h"
#include "support/proxy.h"

#define ROUTE "oslo.wind"

/* Offset 0 holds 1 to 10, offset 1 holds 11 alone, and offset 2 holds 12 to 20. */
static void retain_packs(warren_node *opened) {
    static const warren_retention as_it_is;
    static const int ends[] = {10, 11, 20};
    node = opened;
    publisher = warren_stream_publisher_open(
        warren_basic(node), ROUTE,
        &(warren_stream_publisher_options){.retention = &as_it_is, .publisher.packed = true},
        &error);
    assert_ok(publisher, &error);
    for (int pack = 0, number = 1; pack < 3; pack++) {
        hold_io(node);
        for (; number <= ends[pack]; number++)
            assert_ok(warren_stream_send_json(publisher, json_integer(number), NULL, &error),
                      &error);
        release_and_flush();
    }
}

static void close_stream(warren_subscriber *reader) {
    expect_nothing(reader);
    warren_subscriber_close(reader);
    warren_stream_delete(node, NULL, ROUTE, NULL);
    warren_node_close(node);
}

static warren_subscriber *read_from(int64_t offset, unsigned prefetch) {
    const warren_stream_subscriber_options options = {
        .from = WARREN_FROM_OFFSET, .offset = offset, .subscriber.prefetch = prefetch};
    warren_subscriber *reader =
        warren_stream_subscriber_open(warren_basic(node), ROUTE, NULL, &options, &error);
    assert_ok(reader, &error);
    return reader;
}

/* The offset to resume from once `last` is handled. */
static int64_t offset_after(long last) {
    warren_subscriber *reader = read_from(0, 0);
    numbers_expect(reader, 1, last - 1);
    warren_delivery *packet = numbers_pull(reader, last);
    const int64_t offset = warren_packet_offset(packet) + 1;
    warren_ack(packet);
    warren_subscriber_close(reader);
    return offset;
}

START_TEST(resuming_after_a_part_repeats_at_most_its_pack) {
    static const struct { long handled, next; } cases[] = {{4, 1}, {10, 11}, {11, 12}, {19, 12}};
    retain_packs(rig_node(_i, NULL));
    for (int i = 0; i < 4; i++) {
        warren_subscriber *reader = read_from(offset_after(cases[i].handled), 0);
        numbers_expect(reader, cases[i].next, 20);
        warren_subscriber_close(reader);
    }
    close_stream(read_from(offset_after(20), 0));
}
END_TEST

START_TEST(requeueing_a_part_names_the_offset_of_its_pack) {
    retain_packs(rig_node(_i, NULL));
    warren_subscriber *reader = read_from(0, 0);
    ck_assert(!warren_requeue(numbers_pull(reader, 1)));
    numbers_expect(reader, 2, 11);
    ck_assert(!warren_requeue(numbers_pull(reader, 12)));
    numbers_expect(reader, 13, 20);
    assert_eventually(rig_logged("again from offset 0") == 1);
    assert_eventually(rig_logged("again from offset 2") == 1);
    close_stream(reader);
}
END_TEST

START_TEST(a_reader_keeps_its_place_in_a_pack_across_pauses) {
    retain_packs(rig_node(_i, NULL));
    warren_subscriber *reader = read_from(0, 3);
    for (long number = 1; number <= 20; number += 4) {
        numbers_expect(reader, number, number + 3);
        warren_listener_pause(warren_subscriber_listener(reader));
        expect_nothing(reader);
        warren_listener_resume(warren_subscriber_listener(reader));
    }
    close_stream(reader);
}
END_TEST

/* With a prefetch of 1 or of all, the next part is the unpacker's or already the reader's. */
START_TEST(a_reader_keeps_its_place_in_a_pack_across_lost_connections) {
    struct proxy *proxy = proxy_open(test_url(ON_RABBITMQ));
    retain_packs(rig_node_at(
        proxy_url(proxy), &(warren_node_options){.reconnect_min_ms = 1, .reconnect_max_ms = 20}));
    warren_subscriber *reader = read_from(0, _i ? 1 : 20);
    for (long number = 1; number <= 20; number += 4) {
        numbers_expect(reader, number, number + 2);
        warren_delivery *taken = numbers_pull(reader, number + 3);
        const uint64_t connections = warren_node_get_stats(node).connections;
        proxy_cut(proxy);
        assert_eventually(warren_node_get_stats(node).connections > connections);
        warren_ack(taken);
    }
    close_stream(reader);
    proxy_close(proxy);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("packed stream");
    TCase *tests = test_case(suite, "stream");
    add_on_both_transports(tests, resuming_after_a_part_repeats_at_most_its_pack);
    add_on_both_transports(tests, requeueing_a_part_names_the_offset_of_its_pack);
    add_on_both_transports(tests, a_reader_keeps_its_place_in_a_pack_across_pauses);
    tcase_add_loop_test(tests, a_reader_keeps_its_place_in_a_pack_across_lost_connections, 0, 2);
    return suite;
}
