/* Messages that fall due while the broker starts, and has restored only some of its bindings. */
#include "core/container.h"
#include "core/text.h"
#include "delay/sending.h"
#include "support/broker.h"
#include "support/outage.h"
#include "support/shortcuts.h"

#include <stdatomic.h>

enum { MESSAGES = 20, DELAY_MS = 4000, LATER_BINDINGS = 700 };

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
    atomic_bool has_arrived[MESSAGES];
};

/* The queue's binding is restored between the others. The later ones make it unlikely that Warren's
 * own overtake it, which is an open fault: see "While the broker starts" in docs/delays.md. */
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
    for (int i = 0; i < scene->earlier_bindings + LATER_BINDINGS; i++) {
        char key[NAME_SIZE];
        text_format(key, sizeof key, "%c%d", i < scene->earlier_bindings ? 'a' : 'z', i);
        assert_ok(warren_queue_bind(queue, exchange, key, &error), &error);
    }
    warren_node_close(node);
}

static void note_arrival(warren_delivery *delivery, void *state) {
    struct scene *scene = state;
    scene->has_arrived[number_in(delivery)] = true;
}

START_TEST(a_message_waits_until_the_bindings_are_back) {
    char in_space[NAME_SIZE];
    text_format(in_space, sizeof in_space, "%s.xp.data", test_space());
    /* The first to be restored must last until the delay queues have elected their leaders. */
    struct scene scenes[] = {
        {RESTRICTED, in_space, .queue = "in_space", 2800},
        {NULL, "orders", "warehouse", .queue = "behind", 600},
        {NULL, "über", .queue = "not_ascii", 600},
    };
    warren_publisher *publishers[LENGTH_OF(scenes)];
    for (size_t i = 0; i < LENGTH_OF(scenes); i++) {
        declare_topology(&scenes[i]);
        scenes[i].sender = open_node(scenes[i].login);
        publishers[i] = open_publisher(scenes[i].sender, scenes[i].destination);
        send_after(publishers[i], "unwanted", 0, DELAY_MS); /* So that the flush below is quick. */
        flush(publishers[i]);
    }
    for (size_t i = 0; i < LENGTH_OF(scenes); i++) {
        for (long number = 0; number < MESSAGES; number++)
            send_after(publishers[i], NULL, number, DELAY_MS);
        flush(publishers[i]);
        warren_node_close(scenes[i].sender);
    }
    broker_kill(broker, 1);
    warren_sleep(DELAY_MS / 2, NULL);
    broker_start(broker, 1);

    warren_node *node = open_node(NULL);
    for (size_t i = 0; i < LENGTH_OF(scenes); i++) {
        struct scene *scene = &scenes[i];
        subscribe_with(node, NULL, note_arrival,
                       &(warren_subscriber_options){.queue_name = scene->queue, .state = scene});
        for (size_t number = 0; number < MESSAGES; number++)
            for (const int64_t give_up = test_patience(); !scene->has_arrived[number];)
                ck_assert_msg(test_pause_before(give_up), "%s lacks %zu", scene->queue, number);
    }
    warren_node_close(node);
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
    tcase_add_test(tests, a_message_waits_until_the_bindings_are_back);
    tcase_add_test(tests, a_restricted_user_is_refused_only_where_the_space_sorts_too_early);
    return suite;
}
