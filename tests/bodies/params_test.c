/* Numbers and strings that a parameter's type cannot hold. */
#include "support/rig.h"

#include <stdio.h>
#include <string.h>

#define COUNT(table) (int)(sizeof(table) / sizeof *(table))

static warren_error error;
static warren_node *node;

static void give_parsed(warren_request *request, void *state) {
    warren_reply_json(request, json_incref(warren_param(request, "n")));
}

static void read_number(warren_request *request, void *state) {
    warren_reply_json(request, json_real(warren_param_number(request, "n")));
}

static void read_integer(warren_request *request, void *state) {
    warren_reply_json(request, json_integer(warren_param_integer(request, "n")));
}

/* The details pass through text, as those of a failure that is passed on do. */
static void fail_with_details(warren_request *request, void *state) {
    warren_error failure;
    warren_error_set(&failure, 409, NULL, "taken");
    snprintf(failure.details, sizeof failure.details, "%s",
             (const char *)warren_message_data(warren_request_message(request)));
    warren_reply_error(request, &failure);
}

static warren_rpc_client *open_both(void) {
    static const warren_operation operations[] = {
        {"integer", "n:integer extra?:any", give_parsed},
        {"number", "n:number", give_parsed},
        {"string", "n:string", give_parsed},
        {"boolean", "n:boolean", give_parsed},
        {"any", "n:any", give_parsed},
        {"read_number", NULL, read_number},
        {"read_integer", NULL, read_integer},
        {"fail", NULL, fail_with_details},
        {0},
    };
    node = rig_node(ON_MEMORY, NULL);
    rig_server(rig_process(node, "worker"), "numbers", operations, NULL);
    return rig_client(rig_process(node, "caller"), "numbers");
}

struct sample {
    const char *operation;
    const char *argument;
    const char *expected; /* The result, or words of the failure. */
};

static warren_message *call(warren_rpc_client *client, const struct sample *sample) {
    char text[512];
    snprintf(text, sizeof text, "{\"n\":%s}", sample->argument);
    return warren_call(client, sample->operation,
                       warren_message_from_bytes(text, strlen(text), "application/json"), NULL,
                       &error);
}

static void assert_answers(warren_rpc_client *client, const struct sample *sample) {
    warren_message *reply = call(client, sample);
    assert_ok(reply, &error);
    ck_assert_str_eq(warren_message_data(reply), sample->expected);
    warren_message_release(reply);
}

START_TEST(an_exact_argument_has_its_declared_type) {
    static const struct sample samples[] = {
        {"integer", "7,\"extra\":18446744073709551615", "7"},
        {"integer", "-9223372036854775808", "-9223372036854775808"},
        {"integer", "1.0", "1"},
        {"integer", "1e3", "1000"},
        {"integer", "-0.0", "0"},
        {"integer", "9007199254740991.0", "9007199254740991"},
        {"number", "9007199254740993", "9007199254740993"},
        {"number", "-9223372036854775808", "-9223372036854775808"},
        {"number", "100000000000000000000", "1e20"},
        {"any", "18446744073709551615", "18446744073709551615"},
        {"any", "1.0", "1.0"},
        {"read_number", "100000000000000000000", "1e20"},
        {"read_integer", "3.0", "3"},
    };
    warren_rpc_client *client = open_both();
    for (int i = 0; i < COUNT(samples); i++)
        assert_answers(client, &samples[i]);
    warren_node_close(node);
    ck_assert_int_eq(rig_logged("the handler of"), 0);
}
END_TEST

START_TEST(an_inexact_argument_gets_a_400_that_says_why) {
    static const struct sample samples[] = {
        {"integer", "18446744073709551615", "\"n\" is 18446744073709551615, which does not fit"},
        {"integer", "NaN", "\"n\" is NaN, which does not fit"},
        {"integer", "1.5", "\"n\" must be an integer, not a number with a fraction"},
        {"integer", "9007199254740993.0", "may have been rounded"},
        {"number", "18446744073709551615",
         "\"n\" is 18446744073709551615, which a double cannot hold"},
        {"number", "1e999", "\"n\" is 1e999, which a double cannot hold"},
        {"number", "-Infinity", "\"n\" is -Infinity, which is not a finite number"},
        {"number", "\"18446744073709551616\"", "must be a number, not a string"},
        {"string", "18446744073709551615", "must be a string, not a number"},
        {"string", "\"cut \\ud83d\"", "\"n\" holds half of a surrogate pair"},
        {"boolean", "NaN", "must be a boolean, not a number"},
    };
    warren_rpc_client *client = open_both();
    for (int i = 0; i < COUNT(samples); i++) {
        ck_assert_ptr_null(call(client, &samples[i]));
        assert_error(&error, WARREN_FAILED, samples[i].expected);
        ck_assert_int_eq(error.code, 400);
        ck_assert_str_eq(error.details, "{\"field\":\"n\"}");
    }
    warren_node_close(node);
}
END_TEST

START_TEST(an_inexact_reading_without_params_is_logged) {
    warren_rpc_client *client = open_both();
    assert_answers(client,
                   &(struct sample){"read_number", "9007199254740993", "9007199254740992.0"});
    assert_eventually(rig_logged("\"n\" as a number, which cannot hold 9007199254740993") == 1);
    assert_answers(client, &(struct sample){"read_integer", "18446744073709551615", "0"});
    assert_eventually(rig_logged("\"n\" as an integer, which cannot hold 18446744073709551615") ==
                      1);
    warren_node_close(node);
}
END_TEST

START_TEST(the_details_of_a_failure_keep_such_a_number) {
    ck_assert_ptr_null(call(open_both(), &(struct sample){"fail", "18446744073709551615"}));
    ck_assert_int_eq(error.code, 409);
    ck_assert_str_eq(error.details, "{\"n\":18446744073709551615}");
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("params");
    TCase *tests = test_case(suite, "params");
    tcase_add_test(tests, an_exact_argument_has_its_declared_type);
    tcase_add_test(tests, an_inexact_argument_gets_a_400_that_says_why);
    tcase_add_test(tests, an_inexact_reading_without_params_is_logged);
    tcase_add_test(tests, the_details_of_a_failure_keep_such_a_number);
    return suite;
}
