/* Roles that are required per operation. */
#include "core/container.h"
#include "security/bank.h"

static const warren_role_rule rules[] = {
    {"refund", .roles = " admin ,, head of billing,"},
    {"who", .allow = WARREN_ANY_ACTOR},
    {"rates", .allow = WARREN_ANYONE},
    {0},
};

static void require(const warren_role_rule *required) {
    assert_ok(warren_require_roles(worker, required, &error), &error);
}

START_TEST(no_actor_is_a_401_and_no_role_a_403) {
    open_bank(_i);
    require(rules);
    for (int by_id = 0; by_id <= 1; by_id++) {
        assert_refused(ask("refund", NULL), 401, "unauthorized", "needs an actor");
        assert_refused(ask("refund", from(NULL, "admin", "")), 401, "unauthorized", "actor");
        assert_refused(ask("refund", from("", "admin", "")), 401, "unauthorized", "actor");
        assert_refused(ask("refund", from("ada", NULL, "")), 403, "forbidden", "admin");
        assert_refused(ask("refund", from("ada", "adm,admins,billing,", "")), 403, "forbidden",
                       "ada");
        assert_refused(ask("who", NULL), 401, "unauthorized", "needs an actor");
        client = rig_client(caller, warren_process_id(worker));
    }
    ck_assert_int_eq(tally_count(&served), 0);
}

START_TEST(those_whom_a_rule_names_are_served) {
    open_bank(_i);
    require(rules);
    assert_answer(ask("refund", from("ada", "clerk, admin", "")), "ada");
    assert_answer(ask("who", from("bo", NULL, "")), "bo");
    assert_answer(ask("rates", NULL), "nobody");
    const warren_process_options head = {.actor = "cy",
                                         .roles = (const char *[]){"x", "head of billing", NULL}};
    client = rig_client(warren_process_open(node, "head", &head, &error), "bank");
    assert_answer(ask("refund", NULL), "cy");
}

START_TEST(a_misspelt_rule_leaves_its_operation_closed_until_it_is_replaced) {
    open_bank(_i);
    require((warren_role_rule[]){{"refnud", .roles = "admin"}, {0}});
    assert_refused(ask("refund", from("ada", "admin", "")), 403, "forbidden",
                   "no role rule for \"refund\"");
    require(rules);
    assert_answer(ask("refund", from("ada", "admin", "")), "ada");
}

START_TEST(claimed_roles_count_for_nothing_once_the_process_signs) {
    open_bank(_i);
    require(rules);
    give_keys(worker, old_key);
    assert_refused(ask("refund", from("ada", "admin", "")), 401, "unsigned", "not signed");
    assert_ok(warren_sign_with(worker, old_key, &(warren_signing_options){.accept_unsigned = true},
                               &error),
              &error);
    assert_refused(ask("refund", from("ada", "admin", "")), 401, "unauthorized", "actor");
    give_keys(caller, old_key);
    assert_answer(ask("refund", from("ada", "admin", "")), "ada");
}

static bool grant_admin(const warren_envelope *envelope, void *state, warren_error *refusal) {
    return warren_message_set_header(envelope->message, "roles", "admin");
}

START_TEST(roles_are_checked_after_other_interceptors) {
    open_bank(_i);
    require(rules);
    assert_ok(warren_intercept(worker, WARREN_INBOUND, grant_admin, NULL, &error), &error);
    assert_answer(ask("refund", from("ada", NULL, "")), "ada");
}

START_TEST(rules_leave_the_replies_to_a_process_alone) {
    open_bank(_i);
    assert_ok(warren_require_roles(caller, (warren_role_rule[]){{0}}, &error), &error);
    assert_answer(ask("who", NULL), "nobody");
}

START_TEST(bad_rules_are_named_and_change_nothing) {
    static const struct {
        warren_role_rule rule;
        const char *words;
    } cases[] = {
        {{"who"}, "rules[1]: it names no role"},
        {{"who", .roles = " , "}, "it names no role"},
        {{"who", .roles = "admin", .allow = WARREN_ANYONE}, "both"},
        {{"who", .allow = WARREN_ANYONE + 1}, "not an audience"},
        {{"refund", .roles = "admin"}, "has a rule already"},
        {{.roles = "admin"}, "operation"},
    };
    open_bank(ON_MEMORY);
    require(rules);
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        const warren_role_rule bad[] = {{"refund", .allow = WARREN_ANYONE}, cases[i].rule, {0}};
        ck_assert(!warren_require_roles(worker, bad, &error));
        assert_error(&error, WARREN_INVALID, cases[i].words);
    }
    ck_assert(!warren_require_roles(worker, NULL, NULL));
    ck_assert(!warren_require_roles(NULL, rules, NULL));
    assert_refused(ask("refund", NULL), 401, "unauthorized", "needs an actor");
}

static void call_or_replace(int index, void *state) {
    enum { ROUNDS = 200 };
    for (int i = 0; i < ROUNDS; i++) {
        warren_error failure;
        warren_message *reply = warren_call(client, "rates", NULL, NULL, &failure);
        assert_ok(reply, &failure);
        warren_message_release(reply);
        assert_ok(warren_require_roles(worker, rules, &failure), &failure);
    }
}

START_TEST(rules_are_replaced_while_requests_are_served) {
    open_bank(ON_MEMORY);
    run_on_threads(3, call_or_replace, NULL);
    assert_refused(ask("who", NULL), 401, "unauthorized", "needs an actor");
}

Suite *test_suite(void) {
    Suite *suite = suite_create("roles");
    TCase *tests = test_case(suite, "roles");
    tcase_add_checked_fixture(tests, NULL, close_bank);
    add_on_both_transports(tests, no_actor_is_a_401_and_no_role_a_403);
    add_on_both_transports(tests, those_whom_a_rule_names_are_served);
    add_on_both_transports(tests, a_misspelt_rule_leaves_its_operation_closed_until_it_is_replaced);
    add_on_both_transports(tests, claimed_roles_count_for_nothing_once_the_process_signs);
    add_on_both_transports(tests, roles_are_checked_after_other_interceptors);
    add_on_both_transports(tests, rules_leave_the_replies_to_a_process_alone);
    tcase_add_test(tests, bad_rules_are_named_and_change_nothing);
    tcase_add_test(tests, rules_are_replaced_while_requests_are_served);
    return suite;
}
