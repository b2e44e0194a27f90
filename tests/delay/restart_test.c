/* Messages that fall due while the broker starts, and has restored only some of its bindings. */
#include "core/container.h"
#include "core/text.h"
#include "delay/sending.h"
#include "support/broker.h"
#include "support/outage.h"
#include "support/shortcuts.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { MESSAGES = 10, DELAY_MS = 4000, LIMIT_SECONDS = 280 };

/* A binding with a key of this many words takes the broker milliseconds to restore. */
enum { WORDS_IN_KEY = 40 };

#define RESTRICTED "restricted:secret"

/* The user has the tests' spaces, and may also write to two foreign exchanges. */
static const char definitions[] =
    "{\"users\": [{\"name\": \"restricted\", \"password\": \"secret\", \"tags\": \"\"}],"
    " \"permissions\": [{\"user\": \"restricted\", \"vhost\": \"/\", \"configure\": \"^test\","
    " \"write\": \"^(test|apple$|zebra$)\", \"read\": \"^test\"}]}";

static struct broker *broker;

static void start_broker(void) {
    /* With attempts this frequent, some are sure to fall in the time that the bindings take. */
    broker = broker_open(&(struct broker_options){
        .settings = (const char *[]){"{dead_letter_worker_publisher_confirm_timeout, 100}", NULL},
        .definitions = definitions});
}

static void stop_broker(void) {
    broker_close(broker);
}

static warren_node *open_node(const char *login) {
    return eager_node(broker_vhost_url(broker, login, "/"), NULL);
}

static warren_exchange *declare_exchange(warren_node *node, const char *name) {
    warren_exchange *exchange = warren_exchange_define(node, name, NULL, &error);
    assert_ok(warren_exchange_declare(exchange, &error), &error);
    return exchange;
}

static warren_publisher *open_publisher(warren_node *node, const char *name) {
    const warren_exchange *exchange =
        warren_exchange_open(node, WARREN_FOREIGN_EXCHANGE, name, &error);
    return numbers_publisher(node, "wanted", &(warren_publisher_options){.exchange = exchange});
}

struct scene {
    const char *login;
    const char *destination;
    const char *bound; /* The exchange behind the destination that the queue is bound to, if any. */
    const char *queue;
    int earlier_bindings;
    warren_node *sender;
    warren_publisher *publisher;
    atomic_bool has_arrived[MESSAGES];
};

/* The queue's binding is restored after the others. */
static void declare_topology(const struct scene *scene) {
    warren_node *node = open_node(NULL);
    warren_exchange *exchange = declare_exchange(node, scene->destination);
    if (scene->bound) {
        warren_exchange *behind = declare_exchange(node, scene->bound);
        assert_ok(warren_exchange_bind(behind, exchange, "#", NULL, &error), &error);
        exchange = behind;
    }
    warren_queue *queue = plain_queue(node, scene->queue, NULL);
    assert_ok(warren_queue_declare(queue, &error), &error);
    assert_ok(warren_queue_bind(queue, exchange, "wanted", &error), &error);
    for (int i = 0; i < scene->earlier_bindings; i++) {
        char key[NAME_SIZE];
        text_format(key, sizeof key, "a%d", i);
        for (size_t word = 1, end = strlen(key); word < WORDS_IN_KEY; word++, end += 2)
            text_format(key + end, sizeof key - end, ".a");
        assert_ok(warren_queue_bind(queue, exchange, key, &error), &error);
    }
    warren_node_close(node);
}

static void note_arrival(warren_delivery *delivery, void *state) {
    struct scene *scene = state;
    scene->has_arrived[number_in(delivery)] = true;
}

/* The senders have gone when this returns. */
static void send_all(struct scene *scenes, size_t count) {
    for (struct scene *scene = scenes; scene < scenes + count; scene++) {
        declare_topology(scene);
        scene->sender = open_node(scene->login);
        scene->publisher = open_publisher(scene->sender, scene->destination);
        send_after(scene->publisher, "unwanted", 0,
                   DELAY_MS); /* So that the next flush is quick. */
        flush(scene->publisher);
    }
    for (struct scene *scene = scenes; scene < scenes + count; scene++) {
        for (long number = 0; number < MESSAGES; number++)
            send_after(scene->publisher, NULL, number, DELAY_MS);
        flush(scene->publisher);
        warren_node_close(scene->sender);
    }
}

static void crash_until_due(void) {
    broker_kill(broker, 1);
    warren_sleep(DELAY_MS / 2, NULL);
    broker_start(broker, 1);
}

static void expect_all(struct scene *scenes, size_t count) {
    warren_node *node = open_node(NULL);
    for (struct scene *scene = scenes; scene < scenes + count; scene++) {
        subscribe_with(node, NULL, note_arrival,
                       &(warren_subscriber_options){.queue_name = scene->queue, .state = scene});
        for (size_t number = 0; number < MESSAGES; number++)
            for (const int64_t give_up = test_patience(); !scene->has_arrived[number];)
                ck_assert_msg(test_pause_before(give_up), "%s lacks %zu", scene->queue, number);
    }
    warren_node_close(node);
}

/* Binds or unbinds the exit of that scene, and declares nothing. */
static void set_exit_bound(const struct scene *scene, bool is_bound) {
    char exit[NAME_SIZE];
    char exits[NAME_SIZE];
    text_format(exit, sizeof exit, "%s.delay.exchange.%s", test_space(), scene->destination);
    text_format(exits, sizeof exits, "%s.delay.exits", test_space());
    warren_node *node = open_node(NULL);
    warren_queue *queue = warren_queue_open(node, WARREN_FOREIGN_QUEUE, exit, NULL, &error);
    const warren_exchange *exchange =
        warren_exchange_open(node, WARREN_FOREIGN_EXCHANGE, exits, &error);
    json_t *match = json_pack("{s:s, s:s}", "x-match", "all-with-x", "x-delay-exit", exit);
    assert_ok((is_bound ? warren_queue_bind_with : warren_queue_unbind_with)(queue, exchange, "",
                                                                             match, &error),
              &error);
    warren_node_close(node);
}

/* The broker restores several bindings at once, so any may come after one that sorts later. Here
 * the binding of an exit is the last of all, and a subscriber's comes after all of Warren's. */
START_TEST(a_message_waits_for_a_binding_that_others_have_overtaken) {
    struct scene scenes[] = {
        /* These bindings last until the delay queues have elected their leaders. */
        {NULL, "vouchers", .queue = "late_exit", 700},
        {NULL, "parcels", "~~last", .queue = "late_subscriber", 100},
    };
    /* Khepri restores none, so there an exit with no binding is one that was deleted. */
    const bool restores_bindings = !broker_is_at_least(broker, 4, 2);
    send_all(scenes, LENGTH_OF(scenes));
    set_exit_bound(&scenes[0], !restores_bindings);
    crash_until_due();
    expect_all(&scenes[1], 1); /* So the earlier messages of the other have tried to leave too. */
    set_exit_bound(&scenes[0], true);
    expect_all(&scenes[0], 1);
}
END_TEST

/* The bindings of each of the first three take longer to restore than the restart queue holds a
 * message. */
START_TEST(a_message_waits_however_long_the_bindings_take) {
    enum { BINDINGS = 3000 };
    char in_space[NAME_SIZE];
    text_format(in_space, sizeof in_space, "%s.xp.data", test_space());
    struct scene scenes[] = {
        {RESTRICTED, in_space, .queue = "in_space", BINDINGS},
        {NULL, "orders", "warehouse", .queue = "behind", BINDINGS},
        {NULL, "über", .queue = "not_ascii", BINDINGS},
        {NULL, "parcels", "~~last", .queue = "late_subscriber", 100},
    };
    send_all(scenes, LENGTH_OF(scenes));
    crash_until_due();
    expect_all(scenes, LENGTH_OF(scenes));
}
END_TEST

START_TEST(a_restricted_user_is_refused_only_where_the_space_sorts_too_early) {
    warren_node *owner = open_node(NULL);
    declare_exchange(owner, "zebra");
    const warren_exchange *apple = declare_exchange(owner, "apple");
    warren_subscriber *subscriber =
        numbers_puller(owner, "wanted", &(warren_subscriber_options){.exchange = apple});
    warren_node *node = open_node(RESTRICTED);
    send_after(open_publisher(node, "apple"), NULL, 1, SOON_MS);
    numbers_expect(subscriber, 1, 1);

    warren_publisher *publisher = open_publisher(node, "zebra");
    send_after(publisher, NULL, 2, SOON_MS);
    ck_assert(!warren_publisher_flush(publisher, &error));
    char name[NAME_SIZE];
    text_format(name, sizeof name, "exchange '~%s.delay'", test_space());
    assert_error(&error, WARREN_DENIED, name);
    warren_node_close(node);
    warren_node_close(owner);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("restart");
    TCase *tests = test_case(suite, "restart");
    tcase_add_unchecked_fixture(tests, start_broker, stop_broker);
    tcase_set_timeout(tests, LIMIT_SECONDS);
    tcase_add_test(tests, a_message_waits_for_a_binding_that_others_have_overtaken);
    if (getenv("WARREN_TEST_LONG"))
        tcase_add_test(tests, a_message_waits_however_long_the_bindings_take);
    tcase_add_test(tests, a_restricted_user_is_refused_only_where_the_space_sorts_too_early);
    return suite;
}
