/* What the core offers to libraries that are built on it. */
#include "support/shortcuts.h"

#include <string.h>

static warren_error error;

struct counted {
    warren_attachment attachment;
    struct tally destroyed;
};

static void count(warren_attachment *attachment) {
    tally_add(&((struct counted *)attachment)->destroyed);
}

START_TEST(a_message_keeps_its_attachments_until_its_last_reference) {
    static const char keys[2];
    struct counted first = {{count, &keys[0]}};
    struct counted second = {{count, &keys[1]}};
    warren_message *message = warren_message_from_text("a");
    warren_message_attach(message, &first.attachment);
    warren_message_attach(warren_message_ref(message), &second.attachment);
    warren_message_release(message);
    warren_message *copy = warren_message_copy(message);
    ck_assert_ptr_eq(warren_message_attachment(message, &keys[0]), &first);
    ck_assert_ptr_eq(warren_message_attachment(message, &keys[1]), &second);
    ck_assert_ptr_null(warren_message_attachment(copy, &keys[0]));
    warren_message_release(copy);
    ck_assert_int_eq(tally_count(&first.destroyed), 0);
    warren_message_release(message);
    ck_assert(tally_count(&first.destroyed) == 1 && tally_count(&second.destroyed) == 1);
}
END_TEST

START_TEST(a_new_body_or_no_owner_destroys_an_attachment) {
    struct counted counted = {{count}};
    warren_message *message = warren_message_from_text("a");
    warren_message_attach(message, &counted.attachment);
    warren_message_set_body(message, "b", 1, NULL);
    ck_assert_int_eq(tally_count(&counted.destroyed), 1);
    warren_message_attach(message, &counted.attachment);
    warren_message_compress(message, "gzip");
    ck_assert_int_eq(tally_count(&counted.destroyed), 2);
    warren_message_release(message);
    warren_message_attach(NULL, &counted.attachment);
    warren_future_attach(NULL, &counted.attachment);
    ck_assert_int_eq(tally_count(&counted.destroyed), 4);
}
END_TEST

START_TEST(a_future_keeps_an_attachment_after_it_is_done) {
    struct counted counted = {{count}};
    warren_future *future = warren_future_new(&error);
    warren_future_attach(future, &counted.attachment);
    warren_future_cancel(future);
    ck_assert_int_eq(tally_count(&counted.destroyed), 0);
    warren_future_release(future);
    ck_assert_int_eq(tally_count(&counted.destroyed), 1);
}
END_TEST

START_TEST(a_message_from_an_error_fails_its_send_and_so_does_its_copy) {
    warren_node *node = rig_node(ON_MEMORY, NULL);
    warren_publisher *publisher = warren_publisher_open(warren_basic(node), "a", NULL, &error);
    warren_error cause = {.kind = WARREN_TOO_LARGE, .message = "100% too long"};
    warren_message *message = warren_message_from_error(&cause);
    warren_message *copy = warren_message_copy(message);
    cause = (warren_error){0};
    ck_assert(!warren_publish(publisher, NULL, message, NULL, &error));
    assert_error(&error, WARREN_TOO_LARGE, "100% too long");
    warren_message_set_body(copy, "b", 1, NULL);
    error = (warren_error){0};
    ck_assert(!warren_publish(publisher, NULL, copy, NULL, &error));
    assert_error(&error, WARREN_TOO_LARGE, "100% too long");
    ck_assert(!warren_publish(publisher, NULL, warren_message_from_error(NULL), NULL, &error));
    assert_error(&error, WARREN_INVALID, "could not be built");
    warren_node_close(node);
}
END_TEST

static void reply_with_state(warren_request *request, void *state) {
    warren_reply(request, warren_message_from_text(state));
}

START_TEST(a_server_copies_a_state_that_has_a_size) {
    warren_node *node = rig_node(ON_MEMORY, NULL);
    char state[] = "kept";
    warren_operation operations[] = {
        {"get", NULL, reply_with_state, .state = state, .state_size = sizeof state}, {0}};
    rig_server(warren_basic(node), "desk", operations, NULL);
    memset(state, 0, sizeof state);
    struct outcome outcome = {0};
    call_into(rig_client(warren_basic(node), "desk"), "get", &outcome);
    expect_result(&outcome, "kept");
    operations[0].state = NULL;
    ck_assert(!warren_rpc_server_open(warren_basic(node), "desk", operations, NULL, &error));
    assert_error(&error, WARREN_INVALID, "state_size is set, but state is NULL");
    ck_assert(!warren_subscriber_open(
        warren_basic(node), "a", NULL,
        &(warren_subscriber_options){.state = state, .state_size = SIZE_MAX}, &error));
    assert_error(&error, WARREN_INVALID, "state_size");
    warren_node_close(node);
}
END_TEST

START_TEST(schemas_that_could_not_be_shown_are_refused) {
    static const char *const samples[][2] = {
        {"{", "schemas: malformed JSON"},
        {"[]", "schemas is not a JSON object"},
        {"{\"a/b\": {}}", "unlike \"a/b\""},
        {"{\"Other\": {}}", "\"Order\" is not among the server's schemas"},
    };
    static const warren_operation operations[] = {{"get", NULL, agree, .input = "Order"}, {0}};
    warren_node *node = rig_node(ON_MEMORY, NULL);
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
        const warren_rpc_server_options options = {.schemas = samples[i][0]};
        ck_assert(
            !warren_rpc_server_open(warren_basic(node), "desk", operations, &options, &error));
        assert_error(&error, WARREN_INVALID, samples[i][1]);
    }
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("extension");
    TCase *tests = test_case(suite, "extension");
    tcase_add_test(tests, a_message_keeps_its_attachments_until_its_last_reference);
    tcase_add_test(tests, a_new_body_or_no_owner_destroys_an_attachment);
    tcase_add_test(tests, a_future_keeps_an_attachment_after_it_is_done);
    tcase_add_test(tests, a_message_from_an_error_fails_its_send_and_so_does_its_copy);
    tcase_add_test(tests, a_server_copies_a_state_that_has_a_size);
    tcase_add_test(tests, schemas_that_could_not_be_shown_are_refused);
    return suite;
}
