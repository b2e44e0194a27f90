/* Passwords that change and tokens that expire, on a RabbitMQ with the OAuth 2 plugin. */
#include "channel/node.h"
#include "core/clock.h"
#include "core/text.h"
#include "endpoints/observe/health.h"
#include "support/broker.h"
#include "support/outage.h"
#include "support/roll.h"
#include "support/shortcuts.h"
#include "support/token_issuer.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Renewal comes after half of this, so the rest is the margin for a loaded machine. */
enum { SHORT_LIFE_SECONDS = 4, LONG_LIFE_SECONDS = 3600, MOST_MESSAGES = 100000 };

static char directory[] = "/tmp/warren-credentials.XXXXXX";
static struct broker *broker;
static struct proxy *proxy;
static warren_error error;

static void start_broker(void) {
    ck_assert_ptr_nonnull(mkdtemp(directory));
    ck_assert_int_eq(chdir(directory), 0);
    issuer_open("issuer.pem");
    char key[NAME_SIZE];
    text_format(key, sizeof key, "auth_oauth2.signing_keys.test = %s/issuer.pem", directory);
    static const char audience[] = "auth_oauth2.resource_server_id = " ISSUER_AUDIENCE;
    broker = broker_open(&(struct broker_options){
        .config = (const char *[]){"auth_backends.1 = internal",
                                   "auth_backends.2 = rabbit_auth_backend_oauth2", audience, key,
                                   "initial_frame_max = 16384", NULL},
        .plugins = (const char *[]){"rabbitmq_auth_backend_oauth2", NULL},
        .definitions = "{\"users\": [{\"name\": \"ann\", \"password\": \"first\", \"tags\": []}],"
                       " \"permissions\": [{\"user\": \"ann\", \"vhost\": \"/\","
                       " \"configure\": \".*\", \"read\": \".*\", \"write\": \".*\"}]}",
    });
}

static void remove_broker(void) {
    broker_close(broker);
    issuer_close();
    unlink("issuer.pem");
    unlink("secret");
    ck_assert_int_eq(rmdir(directory), 0);
}

static void write_secret(const char *text) {
    char path[NAME_SIZE];
    text_format(path, sizeof path, "%s/secret", directory);
    FILE *file = fopen(path, "we");
    ck_assert(file && fprintf(file, "%s\r\n", text) > 0 && fclose(file) == 0);
}

/* Connects through `proxy`, with a second connection for publishing. */
static warren_node *open_node(const char *login, const char *query, warren_node_options options) {
    char url[NAME_SIZE];
    text_format(url, sizeof url, "amqp://%s127.0.0.1:%d?%s", login,
                broker_port(broker, WHOLE_BROKER), query);
    proxy = proxy_open(url);
    options.separate_publishing = true;
    return eager_node(proxy_url(proxy), &options);
}

static void close_node(warren_node *node) {
    warren_node_close(node);
    proxy_close(proxy);
}

static uint64_t connections_of(const warren_node *node) {
    return warren_node_get_stats(node).connections;
}

static void reconnect(warren_node *node) {
    const uint64_t before = connections_of(node);
    proxy_cut(proxy);
    assert_eventually(connections_of(node) >= before + 2);
    await_state(node, WARREN_NODE_CONNECTED);
}

/* The broker has cached no permission for a new topic, so it checks both connections' logins. */
static void expect_working(warren_node *node, const char *topic) {
    warren_subscriber *subscriber = numbers_puller(node, topic, NULL);
    numbers_publish(numbers_publisher(node, topic, NULL), NULL, 1, 3);
    numbers_expect(subscriber, 1, 3);
}

/* ---- Passwords ---- */

static bool is_refused(warren_node *node) {
    warren_error cause = {0};
    warren_node_get_state(node, &cause);
    return test_error_is(&cause, WARREN_DENIED, "the broker refused the login");
}

static void expect_refusal_in_health(void *node) {
    json_t *problems = health_problems(node);
    const char *problem = json_string_value(json_array_get(problems, 0));
    ck_assert(problem && strstr(problem, "the broker refused the login"));
    json_decref(problems);
}

START_TEST(a_changed_password_is_logged_as_refused_and_then_read_from_its_file) {
    write_secret("first");
    warren_node *node = open_node("ann@", "password_file=secret", (warren_node_options){0});
    ck_assert_int_eq(chdir("/"), 0);
    warren_publisher *impatient =
        numbers_publisher(node, "news", &(warren_publisher_options){.timeout_ms = GLANCE_MS});
    broker_ctl(broker, WHOLE_BROKER, "change_password", "ann", "second", NULL);
    proxy_cut(proxy);
    assert_eventually(is_refused(node));
    assert_eventually(rig_logged("refused the login: wrong user or password for \"ann\"") >= 2);
    loop_call(&node->loop, expect_refusal_in_health, node);
    ck_assert(warren_publish(impatient, NULL, NULL, NULL, &error));
    ck_assert(!warren_publisher_flush(impatient, &error));
    ck_assert_msg(strstr(error.message, "the broker refused the login"), "%s", error.message);

    write_secret("second");
    await_state(node, WARREN_NODE_CONNECTED);
    expect_working(node, "later");
    ck_assert_int_eq(rig_logged("second"), 0);
    close_node(node);
}
END_TEST

static void count_refusals(const warren_log_record *record, void *tally) {
    if (strstr(record->message, "the broker refused the login"))
        tally_add(tally);
}

START_TEST(a_refused_login_is_one_warning_for_each_connection_in_an_outage) {
    struct tally refusals = {0};
    write_secret("guest:guest");
    warren_node *node = open_node("", "credentials_file=secret",
                                  (warren_node_options){.log = count_refusals,
                                                        .log_state = &refusals,
                                                        .log_level = WARREN_LOG_WARNING});
    outage_begin(proxy, node);
    write_secret("guest:gue");
    proxy_refuse(proxy, false);
    const long accepted = proxy_counts(proxy).accepted;
    tally_await(&refusals, 2);
    assert_eventually(proxy_counts(proxy).accepted >= accepted + 8);
    write_secret("guest:guest");
    await_state(node, WARREN_NODE_CONNECTED);
    close_node(node);
    ck_assert_int_eq(tally_count(&refusals), 2);
}
END_TEST

START_TEST(a_missing_or_empty_file_is_logged_and_the_last_password_is_tried) {
    write_secret("guest");
    warren_node *node = open_node("", "password_file=secret", (warren_node_options){0});
    ck_assert_int_eq(unlink("secret"), 0);
    reconnect(node);
    assert_eventually(rig_logged("/secret: No such file or directory; trying the last good"));
    write_secret("");
    reconnect(node);
    assert_eventually(rig_logged("/secret: it must hold one line of text; trying the last good"));
    close_node(node);
}
END_TEST

START_TEST(each_url_of_a_list_reads_its_file_again) {
    write_secret("wrong");
    struct proxy *first = proxy_open(broker_url(broker, WHOLE_BROKER));
    char urls[2 * NAME_SIZE];
    text_format(urls, sizeof urls, "%s,amqp://127.0.0.1:%d?password_file=secret", proxy_url(first),
                broker_port(broker, WHOLE_BROKER));
    warren_node *node = eager_node(urls, NULL);
    write_secret("guest");
    proxy_close(first);
    assert_eventually(connections_of(node) == 2);
    warren_node_close(node);
}
END_TEST

START_TEST(the_keys_of_rabbitmqs_own_clients_work) {
    warren_node *node = open_node("", "auth_mechanism=amqplain&channel_max=3&frame_max=8192",
                                  (warren_node_options){0});
    expect_working(node, "news");
    int opened = 1;
    while (opened < 9 && warren_subscriber_open(warren_basic(node), "news", NULL, NULL, &error))
        opened++;
    assert_error(&error, WARREN_FULL, "all 3 channels");
    close_node(node);
}
END_TEST

/* ---- Tokens ---- */

static struct {
    _Atomic enum { ISSUES, FAILS, HANGS, FORGES } behaviour;
    atomic_int life_seconds;
    _Atomic int64_t first_expiry, last_expiry;
    struct tally calls, releases, returns;
} issuer = {.life_seconds = SHORT_LIFE_SECONDS};

static int64_t epoch_seconds(void) {
    return clock_epoch_ms() / MS_PER_SECOND;
}

static char *issue(void) {
    issuer.last_expiry = epoch_seconds() + issuer.life_seconds;
    if (!issuer.first_expiry)
        issuer.first_expiry = issuer.last_expiry;
    return issuer_token(issuer.last_expiry);
}

static char *get_token(void *state, warren_error *failure) {
    ck_assert_ptr_eq(state, &issuer);
    ck_assert_int_eq(tally_add(&issuer.calls), tally_count(&issuer.returns) + 1);
    if (issuer.behaviour == HANGS)
        tally_reaches(&issuer.releases, 1, PATIENCE_MS);
    char *token = issuer.behaviour == FAILS ? NULL : issue();
    if (!token)
        warren_error_set(failure, 503, NULL, "the issuer is down");
    else if (issuer.behaviour == FORGES)
        memset(strrchr(token, '.') + 1, 'A', 8);
    tally_add(&issuer.returns);
    return token;
}

static const warren_node_options with_tokens = {.get_token = get_token, .token_state = &issuer};

static void write_token(void) {
    char *token = issue();
    write_secret(token);
    free(token);
}

static struct roll roll;

static warren_publisher *begin_roll(warren_node *node) {
    roll_init(&roll, MOST_MESSAGES);
    subscribe_with(node, "roll.*", roll_note,
                   &(warren_subscriber_options){.queue_name = "roll", .state = &roll});
    return numbers_publisher(node, "roll.call", NULL);
}

static void end_roll(warren_node *node) {
    ck_assert_int_eq(roll_await_missing(&roll), 0);
    ck_assert_int_gt(roll.confirmed, 0);
    ck_assert_int_eq(roll.failed, 0);
    close_node(node);
    roll_destroy(&roll);
}

START_TEST(a_token_is_renewed_under_load_without_a_reconnect) {
    const bool is_in_file = _i;
    if (is_in_file)
        write_token();
    warren_node *node = is_in_file ? open_node("", "password_file=secret", (warren_node_options){0})
                                   : open_node("", "", with_tokens);
    if (is_in_file) {
        issuer.life_seconds = LONG_LIFE_SECONDS;
        write_token();
    }
    warren_publisher *publisher = begin_roll(node);
    assert_eventually(roll_publish(&roll, publisher) && epoch_seconds() > issuer.first_expiry - 1);
    expect_working(node, "later");
    ck_assert_uint_eq(connections_of(node), 2);
    assert_eventually(rig_logged("sent a new token") >= 2);
    ck_assert_int_le(tally_count(&issuer.calls), 2L * SHORT_LIFE_SECONDS);
    end_roll(node);
    ck_assert_int_eq(roll.duplicates, 0);
}
END_TEST

START_TEST(work_survives_a_token_that_expires_while_its_issuer_is_down) {
    issuer.life_seconds = 3;
    warren_node *node = open_node("", "", with_tokens);
    issuer.behaviour = FAILS;
    warren_publisher *publisher = begin_roll(node);
    /* With the longest topic, the broker's refusal is cut off before its reason. */
    char topic[NAME_SIZE];
    text_format(topic, sizeof topic, "roll.%0*d", _i ? 240 : 1, 0);
    warren_publisher *late = numbers_publisher(node, topic, NULL);
    assert_eventually(roll_publish(&roll, publisher) && epoch_seconds() >= issuer.last_expiry);
    for (int i = 0; i < 100; i++)
        ck_assert(roll_publish(&roll, late));
    await_state(node, WARREN_NODE_DISCONNECTED);
    assert_eventually(rig_logged("the token has expired"));
    assert_eventually(rig_logged("the token callback failed: the issuer is down"));

    issuer.life_seconds = LONG_LIFE_SECONDS;
    issuer.behaviour = ISSUES;
    assert_ok(warren_publisher_flush(late, &error), &error);
    expect_working(node, "later");
    end_roll(node);
}
END_TEST

START_TEST(a_refused_renewal_ends_in_a_new_connection) {
    issuer.life_seconds = 3;
    warren_node *node = open_node("", "", with_tokens);
    issuer.life_seconds = LONG_LIFE_SECONDS;
    issuer.behaviour = FORGES;
    assert_eventually(is_refused(node));
    assert_eventually(rig_logged("the broker refused the login: it does not accept the token"));
    issuer.behaviour = ISSUES;
    expect_working(node, "later");
    close_node(node);
}
END_TEST

START_TEST(a_valid_token_is_used_again_while_its_issuer_fails_or_hangs) {
    issuer.life_seconds = LONG_LIFE_SECONDS;
    warren_node_options options = with_tokens;
    options.close_timeout_ms = GLANCE_MS;
    warren_node *node = open_node("", "connection_timeout=2000", options);
    ck_assert_int_eq(tally_count(&issuer.calls), 1);
    issuer.behaviour = _i ? HANGS : FAILS;
    reconnect(node);
    assert_eventually(rig_logged("trying the last good credentials"));
    expect_working(node, "later");
    close_node(node);
    ck_assert(!_i || tally_count(&issuer.returns) == 1);
    tally_add(&issuer.releases);
    tally_await(&issuer.returns, 2);
}
END_TEST

START_TEST(opening_names_what_is_wrong_with_the_token) {
    const char *url = broker_url(broker, WHOLE_BROKER);
    issuer.behaviour = FAILS;
    ck_assert(!warren_node_open(url, &with_tokens, &error));
    assert_error(&error, WARREN_UNREACHABLE, "the token callback failed: the issuer is down");

    issuer.behaviour = ISSUES;
    issuer.life_seconds = -1;
    ck_assert(!warren_node_open(url, &with_tokens, &error));
    assert_error(&error, WARREN_DENIED, "the broker refused the login: the token has expired");

    write_secret("guest");
    ck_assert(!warren_node_open("amqp://127.0.0.1:1?password_file=secret", &with_tokens, &error));
    assert_error(&error, WARREN_INVALID, "get_token is set too");

    issuer.behaviour = HANGS;
    warren_node_options options = with_tokens;
    options.connect_timeout_ms = GLANCE_MS;
    ck_assert(!warren_node_open(url, &options, &error));
    assert_error(&error, WARREN_UNREACHABLE, "while waiting for the token callback");
    tally_add(&issuer.releases);
    assert_eventually(tally_count(&issuer.returns) == tally_count(&issuer.calls));
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("credentials");
    TCase *tests = test_case(suite, "credentials");
    tcase_add_unchecked_fixture(tests, start_broker, remove_broker);
    tcase_add_test(tests, a_changed_password_is_logged_as_refused_and_then_read_from_its_file);
    tcase_add_test(tests, a_refused_login_is_one_warning_for_each_connection_in_an_outage);
    tcase_add_test(tests, a_missing_or_empty_file_is_logged_and_the_last_password_is_tried);
    tcase_add_test(tests, each_url_of_a_list_reads_its_file_again);
    tcase_add_test(tests, the_keys_of_rabbitmqs_own_clients_work);
    tcase_add_loop_test(tests, a_token_is_renewed_under_load_without_a_reconnect, 0, 2);
    tcase_add_loop_test(tests, work_survives_a_token_that_expires_while_its_issuer_is_down, 0, 2);
    tcase_add_test(tests, a_refused_renewal_ends_in_a_new_connection);
    tcase_add_loop_test(tests, a_valid_token_is_used_again_while_its_issuer_fails_or_hangs, 0, 2);
    tcase_add_test(tests, opening_names_what_is_wrong_with_the_token);
    return suite;
}
