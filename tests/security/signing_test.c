/* Signed calls: who gets through, what the others are told, and changing keys. */
#include "core/container.h"
#include "core/headers.h"
#include "endpoints/security/interceptors.h"
#include "security/bank.h"

#include <warren/answers.h>

static const warren_signing_options lenient = {.accept_unsigned = true};

static void open_signed_bank(int transport) {
    open_bank(transport);
    give_keys(worker, old_key);
    give_keys(caller, old_key);
}

START_TEST(results_and_failures_pass_between_holders_of_a_key) {
    open_signed_bank(_i);
    assert_answer(ask("who", from("ada", "admin", "")), "ada");
    assert_refused(ask("decline", NULL), 402, "no_funds", "the account is empty");
    assert_refused(ask("missing", NULL), 400, "bad_request", "has no operation");
    client = rig_client(caller, warren_process_id(worker));
    assert_answer(ask("who", NULL), "nobody");
    give_keys(warren_basic(node), old_key);
    client = rig_client(warren_basic(node), "bank");
    assert_answer(ask("who", from("bo", NULL, "")), "bo");
}

START_TEST(an_unsigned_request_is_refused_before_its_handler) {
    open_bank(_i);
    give_keys(worker, old_key);
    assert_refused(ask("who", from("ada", NULL, "")), 401, "unsigned", "\"worker\" accepts only");
    client = rig_client(caller, warren_process_id(worker));
    assert_refused(ask("who", NULL), 401, "unsigned", "not signed");
    ck_assert_int_eq(tally_count(&served), 0);
}

START_TEST(an_unsigned_reply_is_refused) {
    open_bank(_i);
    give_keys(caller, old_key);
    assert_refused(ask("who", NULL), 401, "unsigned", "the reply was refused");
    assert_refused(ask("decline", NULL), 401, "unsigned", "unverified, it says: 402 no_funds");
}

START_TEST(a_caller_with_the_wrong_key_learns_why) {
    open_signed_bank(_i);
    give_keys(caller, new_key);
    assert_refused(ask("who", NULL), 401, "unknown_key", "\"new\", which \"worker\" does not have");
    give_keys(caller, (warren_signing_key[]){{"old", NEW_SECRET}, {0}});
    assert_refused(ask("who", NULL), 401, "bad_signature",
                   "\"worker\" have different secrets for the key \"old\"");
    ck_assert_int_eq(tally_count(&served), 0);
}

/* The caller has no key: it has the worker's put on each request, then changes that. */
static bool sign_then_change(const warren_envelope *envelope, void *state, warren_error *refusal) {
    void (*const *change)(warren_message *) = state;
    if (!intercept_sign_only(worker, envelope, refusal))
        return false;
    (*change)(envelope->message);
    return true;
}

static void add_what_a_broker_would(warren_message *message) {
    warren_message_set_header_integer(message, "x-delivery-count", 2);
    warren_message_set_header_integer(message, HEADER_SEQUENCE, 1);
    warren_message_set_header(message, HEADER_SOURCE, "there");
}

static void change_body(warren_message *message) {
    warren_message_set_body(message, "99", 2, "text/plain");
}

static void change_operation(warren_message *message) {
    message_set_text(message, PROPERTY_TYPE, "refund");
}

static void extend_deadline(warren_message *message) {
    warren_message_set_header_integer(message, HEADER_REPLY_BY, clock_epoch_ms() + INT32_MAX);
}

static void change_actor(warren_message *message) {
    warren_message_set_header(message, HEADER_ACTOR, "root");
}

static void add_roles(warren_message *message) {
    warren_message_set_header(message, HEADER_ROLES, "admin");
}

static void repeat_header(warren_message *message, const char *name) {
    struct field *twin = field_copy(&message->arena, field_find(message->headers, name));
    twin->next = message->headers;
    message->headers = twin;
}

static void repeat_actor(warren_message *message) {
    repeat_header(message, HEADER_ACTOR);
}

static void repeat_signature(warren_message *message) {
    repeat_header(message, HEADER_SIGNATURE);
}

static void (*next_change)(warren_message *);

static void open_bank_that_gets_changed_requests(int transport) {
    open_bank(transport);
    give_keys(worker, old_key);
    assert_ok(warren_intercept(caller, WARREN_OUTBOUND, sign_then_change, &next_change, &error),
              &error);
}

static const char *ask_with(void (*change)(warren_message *)) {
    next_change = change;
    return ask("who", from("ada", NULL, "10"));
}

START_TEST(a_changed_request_is_refused_before_its_handler) {
    static void (*const changes[])(warren_message *) = {change_body, change_operation,
                                                        extend_deadline, change_actor, add_roles};
    open_bank_that_gets_changed_requests(_i);
    for (size_t i = 0; i < LENGTH_OF(changes); i++)
        assert_refused(ask_with(changes[i]), 401, "bad_signature", "was changed");
    ck_assert_int_eq(tally_count(&served), 0);
    assert_answer(ask_with(add_what_a_broker_would), "ada");
}

/* RabbitMQ 4 delivers only one header of each name, so there the worker would see no change. */
START_TEST(a_repeated_header_is_refused_before_its_handler) {
    open_bank_that_gets_changed_requests(ON_MEMORY);
    assert_refused(ask_with(repeat_actor), 401, "bad_signature", "\"actor\" occurs twice");
    assert_refused(ask_with(repeat_signature), 401, "bad_signature", "two signatures");
    ck_assert_int_eq(tally_count(&served), 0);
}

static bool rename_actor(const warren_envelope *envelope, void *count, warren_error *refusal) {
    tally_add(count);
    return warren_message_set_header(envelope->message, HEADER_ACTOR, "renamed");
}

START_TEST(other_interceptors_run_inside_the_signature_whenever_they_were_added) {
    static struct tally sent, received;
    open_bank(_i);
    assert_ok(warren_intercept(worker, WARREN_INBOUND, rename_actor, &received, &error), &error);
    give_keys(worker, old_key);
    assert_refused(ask("who", NULL), 401, "unsigned", "not signed");
    ck_assert_int_eq(tally_count(&received), 0);
    give_keys(caller, old_key);
    assert_ok(warren_intercept(caller, WARREN_OUTBOUND, rename_actor, &sent, &error), &error);
    assert_answer(ask("who", NULL), "renamed");
    ck_assert_int_eq(tally_count(&sent), 1);
}

START_TEST(a_nested_call_vouches_only_for_an_actor_that_was_signed) {
    open_bank(_i);
    warren_process *inner = rig_process(node, "inner");
    give_keys(inner, old_key);
    rig_server(inner, "ledger", bank_operations, inner);
    assert_ok(warren_sign_with(worker, old_key, &lenient, &error), &error);
    assert_answer(ask("relay", from("ada", "admin", "ledger")), "nobody");
    give_keys(caller, old_key);
    assert_answer(ask("relay", from("ada", "admin", "ledger")), "ada");
}

START_TEST(accepting_unsigned_messages_does_not_accept_wrong_signatures) {
    open_bank(_i);
    assert_ok(warren_sign_with(worker, old_key, &lenient, &error), &error);
    warren_message *forged = from("ada", NULL, "");
    warren_message_set_header(forged, HEADER_SIGNATURE, "");
    assert_refused(ask("who", forged), 401, "bad_signature", "is not v1:KEY_ID:MAC");
    assert_answer(ask("who", NULL), "nobody");
    give_keys(worker, old_key);
    assert_refused(ask("who", NULL), 401, "unsigned", "not signed");
}

START_TEST(a_deadlock_is_reported_with_a_signature) {
    open_signed_bank(_i);
    ck_assert_str_eq(ask("relay", from(NULL, NULL, "bank")), "");
    assert_error(&error, WARREN_DEADLOCK, "bank");
}

START_TEST(a_message_that_is_sent_on_leaves_its_signature_behind) {
    open_signed_bank(_i);
    warren_message *reply = warren_call(client, "who", NULL, NULL, &error);
    ck_assert_ptr_nonnull(warren_message_header(reply, HEADER_SIGNATURE));
    assert_answer(ask("who", warren_message_ref(reply)), "nobody");
    client = rig_client(warren_basic(node), "bank");
    assert_refused(ask("who", reply), 401, "unsigned", "not signed");
}

static bool first_of_all_succeeds(warren_rpc_client *asker) {
    warren_answers *answers =
        warren_call_all(asker, "who", NULL, &(warren_call_all_options){.count = 1}, &error);
    warren_message *answer = warren_answers_next(answers, &error);
    assert_ok(answer, &error);
    const bool has_succeeded = warren_answer_succeeded(answer, &error);
    warren_message_release(answer);
    warren_answers_close(answers);
    return has_succeeded;
}

START_TEST(a_call_to_every_worker_needs_a_signature_too) {
    open_signed_bank(_i);
    ck_assert(!first_of_all_succeeds(rig_client(warren_basic(node), "bank")));
    assert_error(&error, WARREN_FAILED, "not signed");
    ck_assert_int_eq(tally_count(&served), 0);
    assert_ok(first_of_all_succeeds(client), &error);
}

enum { CALLERS = 3, ROTATIONS = 4 };
static struct tally answered[CALLERS];
static atomic_bool has_rotated;

/* The second of two calls began after this did, so nothing older is in flight then. */
static void let_calls_pass(void) {
    for (int i = 0; i < CALLERS; i++) {
        const long count = tally_count(&answered[i]) + 2;
        tally_await(&answered[i], count);
    }
}

static void take_step(const warren_signing_key *keys) {
    give_keys(worker, keys);
    let_calls_pass();
    give_keys(caller, keys);
    let_calls_pass();
}

static void call_or_rotate(int index, void *state) {
    while (index < CALLERS && !has_rotated) {
        warren_error failure;
        warren_message *reply = warren_call(client, "who", NULL, NULL, &failure);
        assert_ok(reply, &failure);
        warren_message_release(reply);
        tally_add(&answered[index]);
    }
    for (int i = 0; index == CALLERS && i < ROTATIONS; i++) {
        const warren_signing_key before = i % 2 ? *new_key : *old_key;
        const warren_signing_key after = i % 2 ? *old_key : *new_key;
        take_step((warren_signing_key[]){before, after, {0}});
        take_step((warren_signing_key[]){after, before, {0}});
        take_step((warren_signing_key[]){after, {0}});
    }
    has_rotated = true;
}

START_TEST(keys_rotate_under_load_and_no_call_fails) {
    open_signed_bank(_i);
    run_on_threads(CALLERS + 1, call_or_rotate, NULL);
    give_keys(caller, (warren_signing_key[]){*new_key, *old_key, {0}});
    assert_refused(ask("who", NULL), 401, "unknown_key", "\"new\"");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("signing");
    TCase *tests = test_case(suite, "signing");
    tcase_add_checked_fixture(tests, NULL, close_bank);
    add_on_both_transports(tests, results_and_failures_pass_between_holders_of_a_key);
    add_on_both_transports(tests, an_unsigned_request_is_refused_before_its_handler);
    add_on_both_transports(tests, an_unsigned_reply_is_refused);
    add_on_both_transports(tests, a_caller_with_the_wrong_key_learns_why);
    add_on_both_transports(tests, a_changed_request_is_refused_before_its_handler);
    tcase_add_test(tests, a_repeated_header_is_refused_before_its_handler);
    add_on_both_transports(tests,
                           other_interceptors_run_inside_the_signature_whenever_they_were_added);
    add_on_both_transports(tests, a_nested_call_vouches_only_for_an_actor_that_was_signed);
    add_on_both_transports(tests, accepting_unsigned_messages_does_not_accept_wrong_signatures);
    add_on_both_transports(tests, a_deadlock_is_reported_with_a_signature);
    add_on_both_transports(tests, a_message_that_is_sent_on_leaves_its_signature_behind);
    add_on_both_transports(tests, keys_rotate_under_load_and_no_call_fails);
    add_on_both_transports(tests, a_call_to_every_worker_needs_a_signature_too);
    return suite;
}
