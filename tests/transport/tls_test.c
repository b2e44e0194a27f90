/* amqps:// against a RabbitMQ of its own, with certificates that are made for the run. */
#include "core/container.h"
#include "support/broker.h"
#include "support/outage.h"
#include "support/scripted_peer.h"
#include "support/wire_client.h"

#include <openssl/ssl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The broker's alert races with the client's first write. */
enum { RACES = 10 };

static const char make_certificates[] =
    "make() { name=$1 subject=$2; shift 2;"
    "  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    "    -keyout $name.key -out $name.pem -subj /CN=$subject \"$@\" 2>log || { cat log; exit 1; };"
    "};"
    "leaf='-addext basicConstraints=CA:FALSE';"
    "make ca authority; make other-ca other;"
    "make server server $leaf -CA ca.pem -CAkey ca.key"
    "  -addext subjectAltName=DNS:mq.test,IP:127.0.0.1;"
    "make guest guest $leaf -CA ca.pem -CAkey ca.key;"
    "make nobody nobody $leaf -CA ca.pem -CAkey ca.key;"
    "make forged guest $leaf -CA other-ca.pem -CAkey other-ca.key;"
    "cat guest.pem guest.key >both.pem;"
    "openssl pkey -in guest.key -aes128 -passout pass:phrase -out locked.key";

static char directory[] = "/tmp/warren-tls.XXXXXX";
static struct broker *broker;

static void run_shell(const char *script) {
    const char *const words[] = {"sh", "-ec", script, directory, NULL};
    pid_t child = 0;
    int status = -1;
    ck_assert_int_eq(posix_spawnp(&child, *words, NULL, NULL, (char *const *)words, environ), 0);
    waitpid(child, &status, 0);
    ck_assert_int_eq(status, 0);
}

static void start_broker(void) {
    ck_assert_ptr_nonnull(mkdtemp(directory));
    ck_assert_int_eq(chdir(directory), 0);
    run_shell(make_certificates);
    char files[3][NAME_SIZE];
    text_format(files[0], NAME_SIZE, "ssl_options.cacertfile = %s/ca.pem", directory);
    text_format(files[1], NAME_SIZE, "ssl_options.certfile = %s/server.pem", directory);
    text_format(files[2], NAME_SIZE, "ssl_options.keyfile = %s/server.key", directory);
    broker = broker_open(&(struct broker_options){
        .config = (const char *[]){"listeners.ssl.1 = 127.0.0.1:@PORT@", files[0], files[1],
                                   files[2], "ssl_options.verify = verify_peer",
                                   "ssl_options.fail_if_no_peer_cert = false",
                                   "ssl_cert_login_from = common_name", "auth_mechanisms.1 = PLAIN",
                                   "auth_mechanisms.2 = EXTERNAL", NULL},
        .plugins = (const char *[]){"rabbitmq_auth_mechanism_ssl", NULL},
    });
}

static void remove_broker(void) {
    broker_close(broker);
    run_shell("rm -r \"$0\"");
}

static struct wire_client *dial(const char *login, const char *query) {
    return wire_client_open("amqps://%s127.0.0.1:%d?%s", login,
                            broker_spare_port(broker, WHOLE_BROKER), query);
}

static const char *const accepted[][2] = {
    {"", "cacertfile=ca.pem"},
    {"", "cacertfile=ca.pem&server_name_indication=mq.test"},
    {"", "cacertfile=ca.pem&server_name_indication=mq.test."},
    {"", "cacertfile=ca.pem&verify=verify_peer&server_name_indication=disable"},
    {"", "verify=verify_none&server_name_indication=other.test"},
    {"", "cacertfile=ca.pem&auth_mechanism=amqplain&auth_mechanism=plain&frame_max=8192"},
    {"no:no@", "cacertfile=ca.pem&certfile=guest.pem&keyfile=guest.key&auth_mechanism=external"},
    {"no:no@", "cacertfile=ca.pem&certfile=both.pem&auth_mechanism=external"},
};

START_TEST(a_trusted_broker_carries_messages) {
    struct wire_client *client = dial(accepted[_i][0], accepted[_i][1]);
    wire_client_consume(client);
    wire_client_echo(client, wire_noise(1));
    wire_client_echo(client, wire_noise(2 << 20));
    wire_client_close(client);
    assert_ends_with(client, WARREN_OK, "");
    wire_client_destroy(client);
}
END_TEST

START_TEST(a_stalled_tls_link_congests_drains_and_can_be_cut) {
    char url[NAME_SIZE];
    text_format(url, sizeof url, "amqps://127.0.0.1:%d?cacertfile=ca.pem",
                broker_spare_port(broker, WHOLE_BROKER));
    struct proxy *proxy = proxy_open(url);
    struct wire_client *client = wire_client_open("%s", proxy_url(proxy));
    wire_client_consume(client);
    proxy_stall(proxy, PROXY_TO_BROKER);
    const long sent = wire_client_congest(client);
    proxy_stall(proxy, PROXY_NEITHER);
    tally_await(&client->drained, 1);
    tally_await(&client->received, sent);
    proxy_cut(proxy);
    assert_ends_with(client, WARREN_UNREACHABLE, "lost the connection");
    wire_client_destroy(client);
    proxy_close(proxy);
}
END_TEST

START_TEST(a_tls_link_that_cannot_write_still_ends) {
    char url[NAME_SIZE];
    text_format(url, sizeof url, "amqps://127.0.0.1:%d?cacertfile=ca.pem&heartbeat=1",
                broker_spare_port(broker, WHOLE_BROKER));
    struct proxy *proxy = proxy_open(url);
    struct wire_client *client = wire_client_open("%s", proxy_url(proxy));
    wire_client_consume(client);
    proxy_stall(proxy, PROXY_BOTH);
    ck_assert(wire_client_publish(client, wire_noise(1 << 20), 64, NULL));
    assert_ends_with(client, WARREN_UNREACHABLE, "no heartbeat from the broker");
    wire_client_destroy(client);
    proxy_close(proxy);
}
END_TEST

static const char *const refused[][2] = {
    {"", "the broker's certificate is not trusted"},
    {"verify=verify_peer", "the broker's certificate is not trusted"},
    {"cacertfile=ca.pem&auth_mechanism=amqplain", "does not offer the AMQPLAIN login"},
    {"cacertfile=other-ca.pem", "the broker's certificate is not trusted"},
    {"cacertfile=ca.pem&server_name_indication=other.test", "name mismatch"},
    {"cacertfile=ca.pem&server_name_indication=127.0.0.9", "IP address mismatch"},
    {"cacertfile=ca.pem&certfile=nobody.pem&keyfile=nobody.key&auth_mechanism=external",
     "no user for the certificate"},
};

START_TEST(a_wrong_authority_name_or_user_is_refused) {
    struct wire_client *client = dial("", refused[_i][0]);
    assert_ends_with(client, WARREN_DENIED, refused[_i][1]);
    ck_assert_int_eq(tally_count(&client->connected), 0);
    wire_client_destroy(client);
}
END_TEST

START_TEST(a_client_certificate_of_another_authority_is_refused) {
    struct wire_client *client = dial(
        "", "cacertfile=ca.pem&certfile=forged.pem&keyfile=forged.key&auth_mechanism=external");
    assert_ends_with(client, WARREN_DENIED, "the client's certificate");
    wire_client_destroy(client);
}
END_TEST

START_TEST(a_port_of_the_other_kind_is_named) {
    struct wire_client *client =
        wire_client_open("amqps://127.0.0.1:%d", broker_port(broker, WHOLE_BROKER));
    assert_ends_with(client, WARREN_UNREACHABLE, "does not speak TLS");
    wire_client_destroy(client);
    client = wire_client_open("amqp://127.0.0.1:%d", broker_spare_port(broker, WHOLE_BROKER));
    assert_ends_with(client, WARREN_UNREACHABLE, "try amqps://");
    wire_client_destroy(client);
}
END_TEST

START_TEST(a_key_that_is_encrypted_or_anothers_is_refused_at_once) {
    struct address address;
    warren_error error;
    ck_assert(!address_parse("amqps://?certfile=guest.pem&keyfile=locked.key", &address, &error));
    assert_error(&error, WARREN_INVALID, "keyfile locked.key");
    ck_assert(!address_parse("amqps://?certfile=guest.pem&keyfile=nobody.key", &address, &error));
    assert_error(&error, WARREN_INVALID, "mismatch");
}
END_TEST

/* Whether the node's latest attempt failed for this reason. */
static bool fails_with(warren_node *node, const char *words) {
    warren_error cause = {0};
    warren_node_get_state(node, &cause);
    return test_error_is(&cause, WARREN_DENIED, words);
}

START_TEST(certificates_are_read_again_at_each_connect) {
    run_shell("cp ca.pem trust.pem; cp guest.pem me.pem; cp guest.key me.key");
    char url[NAME_SIZE];
    text_format(url, sizeof url,
                "amqps://127.0.0.1:%d?cacertfile=trust.pem&certfile=me.pem&keyfile=me.key"
                "&auth_mechanism=external",
                broker_spare_port(broker, WHOLE_BROKER));
    struct proxy *proxy = proxy_open(url);
    warren_node *node = eager_node(proxy_url(proxy), NULL);

    run_shell("cp nobody.pem me.pem");
    proxy_cut(proxy);
    assert_eventually(warren_node_get_stats(node).connections == 2);
    assert_eventually(rig_logged("cannot use the keyfile"));

    run_shell("cp nobody.key me.key");
    proxy_cut(proxy);
    assert_eventually(fails_with(node, "the broker refused the login: no user for the cert"));
    run_shell("cp other-ca.pem trust.pem");
    assert_eventually(fails_with(node, "the broker's certificate is not trusted"));
    run_shell("cp ca.pem trust.pem; cp guest.pem me.pem; cp guest.key me.key");
    await_state(node, WARREN_NODE_CONNECTED);
    warren_node_close(node);
    proxy_close(proxy);
}
END_TEST

START_TEST(verify_none_is_warned_of) {
    char url[NAME_SIZE];
    text_format(url, sizeof url, "amqps://127.0.0.1:%d?verify=verify_none",
                broker_spare_port(broker, WHOLE_BROKER));
    warren_node_close(rig_node_at(url, NULL));
    ck_assert_int_eq(rig_logged("verify=verify_none: the certificate of amqps://127.0.0.1"), 1);
}
END_TEST

static struct wire_client *lingering;

static void echo_and_end(void) {
    wire_client_echo(lingering, wire_noise(1));
    wire_client_destroy(lingering);
    lingering = dial("", "cacertfile=ca.pem");
    tally_await(&lingering->connected, 1);
    _exit(EXIT_SUCCESS);
}

/* Handlers run in reverse, so this one follows any that OpenSSL adds. */
START_TEST(tls_still_works_in_an_exit_handler) {
    atexit(echo_and_end);
    lingering = dial("", "cacertfile=ca.pem");
    wire_client_consume(lingering);
    exit(EXIT_FAILURE);
}
END_TEST

static struct scripted_peer peer;

/* Returns the peer's session, which has read the client's protocol header. */
static SSL *accept_tls(struct wire_client **client) {
    peer_listen(&peer);
    *client = wire_client_open("amqps://127.0.0.1:%u?cacertfile=ca.pem", peer.port);
    peer_accept(&peer);
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    ck_assert(SSL_CTX_use_certificate_chain_file(context, "server.pem"));
    ck_assert(SSL_CTX_use_PrivateKey_file(context, "server.key", SSL_FILETYPE_PEM));
    SSL *session = SSL_new(context);
    SSL_CTX_free(context);
    ck_assert(SSL_set_fd(session, peer.socket) && SSL_accept(session) == 1);
    ck_assert_int_eq(SSL_read(session, peer.payload, sizeof peer.payload), 8);
    return session;
}

static void end_tls(SSL *session, struct wire_client *client) {
    SSL_free(session);
    wire_client_destroy(client);
    peer_close(&peer);
}

START_TEST(the_last_frame_and_the_farewell_of_tls_precede_the_end) {
    static const char close_ok[] = "\1\0\0\0\0\0\4\0\x0a\0\x33\xCE";
    struct wire_client *client = NULL;
    SSL *session = accept_tls(&client);
    const int size =
        (int)frame_encode_method(peer.payload, FRAME_MAX, 0, AMQP_CONNECTION_CLOSE_METHOD,
                                 &(amqp_connection_close_t){AMQP_CONNECTION_FORCED});
    ck_assert_int_eq(SSL_write(session, peer.payload, size), size);
    ck_assert_int_eq(SSL_read(session, peer.payload, FRAME_MAX), sizeof close_ok - 1);
    ck_assert_mem_eq(peer.payload, close_ok, sizeof close_ok - 1);
    const int result = SSL_read(session, peer.payload, FRAME_MAX);
    ck_assert_int_eq(SSL_get_error(session, result), SSL_ERROR_ZERO_RETURN);
    assert_ends_with(client, WARREN_UNREACHABLE, "the broker closed it: 320");
    end_tls(session, client);
}
END_TEST

START_TEST(an_end_with_or_without_a_farewell_is_a_closed_socket) {
    struct wire_client *client = NULL;
    SSL *session = accept_tls(&client);
    if (_i)
        SSL_shutdown(session);
    else
        shutdown(peer.socket, SHUT_WR);
    assert_ends_with(client, WARREN_UNREACHABLE, "AMQP port?): the other side closed the socket");
    end_tls(session, client);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("tls");
    TCase *tests = test_case(suite, "tls");
    tcase_add_unchecked_fixture(tests, start_broker, remove_broker);
    tcase_add_loop_test(tests, a_trusted_broker_carries_messages, 0, LENGTH_OF(accepted));
    tcase_add_loop_test(tests, a_wrong_authority_name_or_user_is_refused, 0, LENGTH_OF(refused));
    tcase_add_loop_test(tests, a_client_certificate_of_another_authority_is_refused, 0, RACES);
    tcase_add_test(tests, a_stalled_tls_link_congests_drains_and_can_be_cut);
    tcase_add_test(tests, a_tls_link_that_cannot_write_still_ends);
    tcase_add_test(tests, a_port_of_the_other_kind_is_named);
    tcase_add_test(tests, a_key_that_is_encrypted_or_anothers_is_refused_at_once);
    tcase_add_test(tests, certificates_are_read_again_at_each_connect);
    tcase_add_test(tests, verify_none_is_warned_of);
    tcase_add_test(tests, tls_still_works_in_an_exit_handler);
    tcase_add_test(tests, the_last_frame_and_the_farewell_of_tls_precede_the_end);
    tcase_add_loop_test(tests, an_end_with_or_without_a_farewell_is_a_closed_socket, 0, 2);
    return suite;
}
