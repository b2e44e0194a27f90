/* Bodies over max_body_size stay out of memory, and still reach the dead letters whole. */
#include "core/spool.h"
#include "support/numbers.h"
#include "support/shortcuts.h"
#include "support/wire_client.h"
#include "transport/amqp/content.h"
#include "transport/pack.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* RabbitMQ 4 accepts up to 16 MiB. */
enum { LIMIT = 64 << 10, LARGE = 15 << 20, COUNT = 3, KIB = 1024 };

static const warren_node_options limited = {.max_body_size = LIMIT};
static const warren_subscriber_options jobs = {.queue_name = "jobs"};
static warren_error error;

static uint8_t *put_part(uint8_t *at, const warren_message *part) {
    const size_t size = content_size(part);
    content_write(at + sizeof(uint32_t), part);
    at = put_number(at, size, sizeof(uint32_t)) + size;
    return mempcpy(at, part->body, part->size);
}

/* As another library might pack them: a large part, and then the numbers 1 and 2. */
static warren_message *new_pack(void) {
    warren_message *parts[] = {wire_noise(LARGE), warren_message_from_json(json_integer(1)),
                               warren_message_from_json(json_integer(2))};
    uint8_t *body = malloc(LARGE + KIB);
    uint8_t *end = put_number(body, 1, 1);
    for (size_t i = 0; i < sizeof parts / sizeof(warren_message *); i++) {
        end = put_part(end, parts[i]);
        warren_message_release(parts[i]);
    }
    warren_message *pack = warren_message_from_bytes(body, (size_t)(end - body), CONTENT_TYPE_PACK);
    free(body);
    return pack;
}

/* Another program sends them, so that they do not count as this one's memory. */
static void fill_queue(bool is_packed, int count) {
    test_space(); /* Chosen now, so that the child has the same. */
    const pid_t child = fork();
    if (child == 0) {
        warren_node *node = rig_node(ON_RABBITMQ, NULL);
        warren_subscriber_close(numbers_puller(node, "job", &jobs));
        warren_publisher *publisher = numbers_publisher(node, "job", NULL);
        for (int i = 0; i < count; i++)
            warren_publish(publisher, NULL, is_packed ? new_pack() : wire_noise(LARGE), NULL,
                           &error);
        _exit(!warren_publisher_flush(publisher, &error));
    }
    int status = -1;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
}

static bool check_letter(const warren_dead_letter *letter, void *tally) {
    warren_message *sent = wire_noise(LARGE);
    ck_assert_str_eq(letter->reason, "the body has 15728640 bytes; the limit is 65536");
    ck_assert_uint_eq(warren_message_size(letter->message), LARGE);
    ck_assert(memcmp(warren_message_data(letter->message), sent->body, LARGE) == 0);
    warren_message_release(sent);
    tally_add(tally);
    return true;
}

static void expect_dead_letters_and_close(warren_node *node, long count) {
    struct tally seen = {0};
    assert_ok(warren_dead_letters_list(node, "jobs", check_letter,
                                       &(warren_dead_letter_options){.state = &seen}, &error),
              &error);
    ck_assert_int_eq(tally_count(&seen), count);
    assert_ok(warren_dead_letters_purge(node, "jobs", NULL, NULL, &error), &error);
    warren_node_close(node);
}

static long peak_memory_kib(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
}

static void count_delivery(warren_delivery *delivery, void *tally) {
    tally_add(tally);
}

START_TEST(a_large_body_becomes_a_whole_dead_letter_without_being_held) {
    const bool is_packed = _i;
    fill_queue(is_packed, COUNT);
    struct tally handled = {0};
    warren_node *node = rig_node(ON_RABBITMQ, &limited);
    const long before_kib = peak_memory_kib();
    subscribe_with(node, "job", count_delivery,
                   &(warren_subscriber_options){.queue_name = "jobs", .state = &handled});
    assert_eventually(rig_queue_length(node, "dead.jobs") == COUNT);
    tally_await(&handled, is_packed ? 2 * COUNT : 0);
#ifndef __SANITIZE_THREAD__ /* It keeps shadow memory for each byte that is sent. */
    ck_assert_int_lt(peak_memory_kib() - before_kib, LARGE / KIB);
#else
    (void)before_kib;
#endif
    ck_assert_int_eq(tally_count(&handled), is_packed ? 2 * COUNT : 0);
    expect_dead_letters_and_close(node, COUNT);
}
END_TEST

START_TEST(with_no_room_for_a_file_the_body_is_still_kept) {
    fill_queue(false, 1);
    setenv("TMPDIR", "/no/such/folder", true);
    warren_node *node = rig_node(ON_RABBITMQ, &limited);
    subscribe_with(node, "job", count_delivery, &jobs);
    assert_eventually(rig_queue_length(node, "dead.jobs") == 1);
    assert_eventually(rig_logged("cannot make a temporary file in /no/such/folder"));
    expect_dead_letters_and_close(node, 1);
}
END_TEST

START_TEST(a_large_request_gets_a_413_and_a_large_reply_fails_its_call) {
    static const warren_operation operations[] = {{.name = "agree", .handler = agree}, {0}};
    warren_node *small = rig_node(ON_RABBITMQ, &limited);
    warren_node *large = rig_node(ON_RABBITMQ, NULL);
    rig_server(rig_process(small, "worker"), "small", operations, NULL);
    ck_assert(!warren_call(rig_client(warren_basic(large), "small"), "agree", wire_noise(LARGE),
                           NULL, &error));
    ck_assert_int_eq(error.code, 413);

    static struct kept_requests kept;
    static const warren_operation slow[] = {{.name = "get", .handler = keep_request}, {0}};
    struct outcome outcome = {0};
    rig_server(rig_process(large, "worker"), "large", slow, &kept);
    call_into(rig_client(rig_process(small, "caller"), "large"), "get", &outcome);
    tally_await(&kept.count, 1);
    warren_reply(kept.requests[0], wire_noise(LARGE));
    tally_await(&outcome.done, 1);
    ck_assert_msg(strstr(outcome.error.message, "15728640 bytes"), "%s", outcome.error.message);
    warren_node_close(small);
    warren_node_close(large);
}
END_TEST

static bool is_not_second(const void *state, size_t index) {
    return index != 1;
}

START_TEST(the_rest_of_a_spooled_pack_is_spooled_too) {
    warren_message *sent = new_pack();
    struct spool spool = {0};
    warren_message *pack = spool_open(&spool, sent->size, LIMIT, &error);
    assert_ok(pack && spool_append(&spool, sent->body, sent->size, &error), &error);
    spool_close(&spool);
    uint32_t offsets[4];
    pack_index(pack, offsets);
    warren_message *rest = pack_select(pack, offsets, 3, is_not_second, NULL);
    ck_assert_uint_eq(spool_limit_of(rest), LIMIT);
    ck_assert(is_pack(rest) && pack_count(rest, &(const char *){NULL}) == 2);
    ck_assert(memcmp(rest->body, sent->body, offsets[1]) == 0);
    ck_assert_str_eq(rest->body + rest->size - 1, "2");
    warren_message_release(rest);
    warren_message_release(pack);
    warren_message_release(sent);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("large_body");
    TCase *tests = test_case(suite, "large_body");
    tcase_add_loop_test(tests, a_large_body_becomes_a_whole_dead_letter_without_being_held, 0, 2);
    tcase_add_test(tests, with_no_room_for_a_file_the_body_is_still_kept);
    tcase_add_test(tests, a_large_request_gets_a_413_and_a_large_reply_fails_its_call);
    tcase_add_test(tests, the_rest_of_a_spooled_pack_is_spooled_too);
    return suite;
}
