/* The queues, exchanges and dialect of a run, on which all its nodes must agree. Main thread. */
#include "combination/topology.h"

#include "combination/plan.h"
#include "core/container.h"
#include "exchange/queue.h"

/* Each names a headers exchange, and is the routing key that leads to it. */
static const char *const paths[] = {"steady", "fragile"};

/* Faults that follow one another within milliseconds can each come before a copy is confirmed. */
static int low_delivery_limit(void) {
    if (has(CUT) || has(LATE_CUT))
        return 10;
    return has(CRASH) ? 3 : 1;
}

static json_t *dead_letter_arguments(void) {
    char key[NAME_SIZE];
    text_format(key, sizeof key, "%s.dead." BROKER_DEAD_LETTERS, test_space());
    return json_pack("{ss ss}", "x-dead-letter-exchange", "", "x-dead-letter-routing-key", key);
}

warren_queue *topology_queue(warren_node *node) {
    json_t *arguments = plan_has_dead_letter_exchange() ? dead_letter_arguments() : json_object();
    if (has(EXCLUSIVE))
        json_object_set_new(arguments, "x-queue-type", json_string("classic"));
    const warren_queue_options options = {
        .quorum = has(QUORUM),
        .max_priority = has(PRIORITY) && !has(QUORUM) ? HIGH_PRIORITY : 0,
        .arguments = arguments,
    };
    warren_error error = {0};
    warren_queue *queue =
        warren_queue_open(node, is_kind(SERVER) ? WARREN_SERVICE_QUEUE : WARREN_PLAIN_QUEUE,
                          QUEUE_NAME, &options, &error);
    json_decref(arguments);
    assert_ok(queue, &error);
    /* This acts as a policy would, and needs no administrator. */
    if (has(LOW_LIMIT))
        json_object_set_new(queue->declaration.arguments, "x-delivery-limit",
                            json_integer(low_delivery_limit()));
    return queue;
}

static void name_exchange(char name[NAME_SIZE], const char *role) {
    text_format(name, NAME_SIZE, "%s.%s", test_space(), role);
}

static warren_exchange *define(warren_node *node, const char *role,
                               const warren_exchange_options *options) {
    char name[NAME_SIZE];
    name_exchange(name, role);
    warren_error error = {0};
    warren_exchange *exchange = warren_exchange_define(node, name, options, &error);
    assert_ok(exchange, &error);
    return exchange;
}

static warren_exchange *define_path(warren_node *node, const char *path) {
    return define(node, path, &(warren_exchange_options){.type = "headers", .internal = true});
}

warren_exchange *topology_entry(warren_node *node) {
    return has(FOREIGN) ? define(node, "entry", NULL) : NULL;
}

void topology_entry_name(char name[NAME_SIZE]) {
    name_exchange(name, "entry");
}

/* A call or a delayed message may be on its way during a cut, so it takes the steady path. */
const char *topology_key(int number) {
    return has(FOREIGN) ? paths[!is_kind(SERVER) && !is_delayed(number)] : NULL;
}

void topology_bind(warren_node *node, warren_queue *queue) {
    for (size_t i = 0; i < LENGTH_OF(paths) && has(FOREIGN); i++) {
        warren_error error = {0};
        warren_exchange *path = define_path(node, paths[i]);
        assert_ok(warren_exchange_bind(path, topology_entry(node), paths[i], NULL, &error), &error);
        assert_ok(
            warren_queue_bind_with(queue, path, NULL, json_pack("{ss}", "site", "oslo"), &error),
            &error);
    }
}

static void delete_exchange(warren_exchange *exchange) {
    warren_error error = {0};
    assert_ok(warren_exchange_delete(exchange, &error), &error);
    warren_exchange_close(exchange);
}

void topology_delete_fragile(warren_node *node) {
    if (has(FOREIGN))
        delete_exchange(define_path(node, paths[1]));
}

void topology_delete_exchanges(warren_node *node) {
    for (size_t i = 0; i < LENGTH_OF(paths) && has(FOREIGN); i++)
        delete_exchange(define_path(node, paths[i]));
    if (has(FOREIGN))
        delete_exchange(topology_entry(node));
    if (has(NAMEKO))
        delete_exchange(define(node, "nameko", NULL));
}

/* Runs share a broker, so Nameko's one exchange is moved into the test's space. */
static bool locate_in_space(warren_service_location *location, void *state, warren_error *error) {
    const bool is_located = warren_nameko_dialect()->locate(location, state, error);
    name_exchange(location->exchange, "nameko");
    return is_located;
}

const warren_dialect *topology_dialect(void) {
    static warren_dialect nameko;
    if (has(PLAIN))
        return warren_plain_dialect();
    if (has(CELERY))
        return warren_celery_dialect();
    if (has(NEST))
        return warren_nest_dialect();
    if (!has(NAMEKO))
        return NULL;
    nameko = *warren_nameko_dialect();
    nameko.locate = locate_in_space;
    return &nameko;
}
