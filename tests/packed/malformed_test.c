/* Packs that cannot be read. They are written by hand and sent by a plain publisher. */
#include "packed/packs.h"
#include "transport/pack.h"

#include <stdlib.h>

/* A part with no properties, whose body is one digit. */
#define PART_OF_CLASS(class, digit) "\0\0\0\x0e\0" class "\0\0\0\0\0\0\0\0\0\1\0\0" digit
#define PART(digit) PART_OF_CLASS("\x3c", digit)
#define BYTES(literal) literal, sizeof(literal) - 1

static void send_pack(const char *bytes, size_t size) {
    publish(warren_message_from_bytes(bytes, size, CONTENT_TYPE_PACK));
}

static warren_subscriber *open_subscriber(int transport) {
    open_jobs(rig_node(transport, NULL));
    publisher = numbers_publisher(node, "job", NULL);
    return numbers_puller(node, "job", ON_JOBS());
}

static void expect_one_dead_letter(warren_subscriber *subscriber, const char *reason) {
    await_length("dead.jobs", 1);
    assert_eventually(rig_logged(reason) == 1);
    close_with_nothing_left(subscriber);
}

static const struct {
    const char *bytes;
    size_t size;
    const char *reason;
} unreadable[] = {
    {BYTES("\2" PART("9")), "of a version that this release cannot read"},
    {BYTES("\1"), "empty or cut short"},
    {BYTES("\1" PART("9") PART("")), "empty or cut short"},
    {BYTES("\1" PART("9") "\xff\xff\xff\xff"), "empty or cut short"},
};

START_TEST(an_unreadable_pack_goes_whole_to_the_dead_letters) {
    const int which = _i / TRANSPORT_COUNT;
    warren_subscriber *subscriber = open_subscriber(_i % TRANSPORT_COUNT);
    send_pack(unreadable[which].bytes, unreadable[which].size);
    send_pack(BYTES("\1" PART("1") PART("2")));
    numbers_expect(subscriber, 1, 2);
    expect_one_dead_letter(subscriber, unreadable[which].reason);
}
END_TEST

START_TEST(an_unreadable_part_goes_to_the_dead_letters_alone) {
    warren_subscriber *subscriber = open_subscriber(_i);
    send_pack(BYTES("\1" PART("1") PART_OF_CLASS("\x3d", "9") PART("2")));
    numbers_expect(subscriber, 1, 2);
    expect_one_dead_letter(subscriber, "a part of a pack cannot be decoded");
}
END_TEST

static void send_copies(const char *part, size_t size, size_t count) {
    char *bytes = malloc(PACK_FIRST_PART + count * size);
    bytes[0] = 1;
    for (size_t i = 0; i < count; i++)
        memcpy(bytes + PACK_FIRST_PART + i * size, part, size);
    send_pack(bytes, PACK_FIRST_PART + count * size);
    free(bytes);
}

START_TEST(a_pack_may_have_4096_parts_and_no_more) {
    warren_subscriber *subscriber = open_subscriber(_i);
    send_copies(BYTES(PART("9")), PACK_READ_PARTS + 1);
    send_copies(BYTES(PART("1")), PACK_READ_PARTS);
    for (int i = 0; i < PACK_READ_PARTS; i++)
        numbers_expect(subscriber, 1, 1);
    expect_one_dead_letter(subscriber, "over 4096 parts");
}
END_TEST

static void echo(warren_request *request, void *state) {
    warren_reply(request, NULL);
}

START_TEST(an_unreadable_pack_stops_no_worker) {
    node = rig_node(_i, NULL);
    warren_process *process = rig_process(node, "desk");
    rig_server(process, "desk", (warren_operation[]){{.name = "echo", .handler = echo}, {0}}, NULL);
    warren_queue *queue = warren_queue_open(node, WARREN_SERVICE_QUEUE, "desk", NULL, &error);
    publisher = numbers_publisher(node, NULL, &(warren_publisher_options){.queue = queue});
    send_pack(BYTES("\2"));
    await_length("dead.desk", 1);
    warren_message *reply = warren_call(rig_client(process, "desk"), "echo", NULL, NULL, &error);
    assert_ok(reply, &error);
    warren_message_release(reply);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("malformed packs");
    TCase *tests = test_case(suite, "malformed");
    tcase_add_loop_test(tests, an_unreadable_pack_goes_whole_to_the_dead_letters, 0,
                        TRANSPORT_COUNT * sizeof unreadable / sizeof *unreadable);
    add_on_both_transports(tests, an_unreadable_part_goes_to_the_dead_letters_alone);
    add_on_both_transports(tests, a_pack_may_have_4096_parts_and_no_more);
    add_on_both_transports(tests, an_unreadable_pack_stops_no_worker);
    return suite;
}
