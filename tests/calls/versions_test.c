/* Untyped operations whose arguments change between versions, and names that look like paths. */
#include "support/shortcuts.h"

static warren_error error;
static warren_node *node;

static void give_count(warren_request *request, void *served) {
    if (served)
        tally_add(served);
    warren_reply_json(request, json_integer(warren_param_integer(request, "count")));
}

static bool call(warren_rpc_client *client, const char *operation, const char *arguments) {
    error = (warren_error){0};
    json_t *result =
        warren_call_json(client, operation, json_loads(arguments, 0, NULL), NULL, &error);
    json_decref(result);
    return result != NULL;
}

START_TEST(a_new_argument_fails_no_call_at_older_workers_that_ignore_it) {
    static const warren_operation older[] = {
        {"reserve", "count:integer", give_count, .ignore_unknown_arguments = true},
        {"strict", "count:integer", give_count},
        {0}};
    static const warren_operation newer[] = {{"reserve", "count:integer note?:string", give_count},
                                             {0}};
    struct tally served[2] = {0};
    node = rig_node(_i, NULL);
    warren_process *process = rig_process(node, "workers");
    warren_rpc_client *stock = rig_client(warren_basic(node), "stock");
    rig_server(process, "stock", older, &served[0]);
    ck_assert(!call(stock, "strict", "{\"count\": 1, \"note\": \"a\"}"));
    assert_error(&error, WARREN_FAILED, "there is no parameter \"note\"");
    ck_assert(!call(stock, "reserve", "{\"cuont\": 1}"));
    assert_error(&error, WARREN_FAILED, "\"count\" is missing");
    rig_server(process, "stock", newer, &served[1]);
    for (int i = 0; i < 10; i++)
        assert_ok(call(stock, "reserve", "{\"count\": 1, \"note\": \"a\"}"), &error);
    ck_assert(tally_count(&served[0]) > 0 && tally_count(&served[1]) > 0);
    warren_node_close(node);
}
END_TEST

START_TEST(further_positional_arguments_are_ignored_too) {
    static const warren_operation operations[] = {
        {"reserve", "count:integer", give_count, .ignore_unknown_arguments = true}, {0}};
    const warren_dialect *celery = warren_celery_dialect();
    node = rig_node(ON_MEMORY, NULL);
    warren_rpc_server_open(warren_basic(node), "stock", operations,
                           &(warren_rpc_server_options){.dialect = celery}, &error);
    warren_rpc_client *stock = warren_rpc_client_open(
        warren_basic(node), "stock", &(warren_rpc_client_options){.dialect = celery}, &error);
    json_t *count = warren_call_json(stock, "reserve", json_pack("[i, s]", 4, "a"), NULL, &error);
    assert_ok(json_integer_value(count) == 4, &error);
    json_decref(count);
    warren_node_close(node);
}
END_TEST

START_TEST(a_dotted_name_is_one_name_and_warren_says_so) {
    static const warren_operation operations[] = {
        {"dotted", "a.b:integer", agree},
        {"loose", "lines[].count?:integer", agree, .ignore_unknown_arguments = true},
        {"both", "a:object a.b?:integer", agree},
        {"plain", "a:object", agree},
        {0},
    };
    node = rig_node(ON_MEMORY, NULL);
    rig_server(warren_basic(node), "desk", operations, NULL);
    assert_eventually(rig_logged("params checks nothing inside an object") == 3);
    ck_assert_int_eq(rig_logged("desk.dotted: \"a.b\" is the whole name of one argument"), 1);
    warren_rpc_client *desk = rig_client(warren_basic(node), "desk");
    ck_assert(!call(desk, "dotted", "{\"a\": {\"b\": 1}}"));
    assert_error(&error, WARREN_FAILED, "\"a.b\" is the whole name of one argument, not a path");
    ck_assert(!call(desk, "loose", "{\"lines\": [{\"count\": \"x\"}]}"));
    assert_error(&error, WARREN_FAILED, "not a path");
    /* The first release accepted these. */
    assert_ok(call(desk, "dotted", "{\"a.b\": 1}"), &error);
    assert_ok(call(desk, "both", "{\"a\": {\"b\": 1}}"), &error);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("versions");
    TCase *tests = test_case(suite, "versions");
    add_on_both_transports(tests, a_new_argument_fails_no_call_at_older_workers_that_ignore_it);
    tcase_add_test(tests, further_positional_arguments_are_ignored_too);
    tcase_add_test(tests, a_dotted_name_is_one_name_and_warren_says_so);
    return suite;
}
