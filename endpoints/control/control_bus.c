/* A node's control queue, its subscriptions, and the control messages that it sends. The I/O thread
 * owns it. */
#include "endpoints/control/control_bus.h"

#include "channel/broker_error.h"
#include "channel/consumer.h"
#include "channel/reply_address.h"
#include "core/container.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/headers.h"
#include "endpoints/dialects/warren.h"
#include "exchange/names.h"

#include <string.h>

/* Beyond either limit, the oldest message is dropped. */
enum { MOST_QUEUED = 65536, MOST_UNSENT = 4096 };

/* One binding, and the subscriptions that share it. */
struct binding {
    struct control_bus *bus;
    TAILQ_HEAD(, subscription) subscriptions;
    bool is_pending; /* The consumer has yet to finish the bind, and refers to this until then. */
    bool is_connected;
    UT_hash_handle hh; /* It is in the table while it has subscriptions. */
    char key[NAME_SIZE];
};

struct unsent {
    warren_message *message;
    const char *exchange;
    STAILQ_ENTRY(unsent) link;
    char key[];
};

struct control_bus {
    struct attachment attachment;
    warren_node *node;
    struct command declaration;
    struct work start;
    struct connection_observer observer;
    struct consumer consumer;
    atomic_bool is_ready;
    atomic_bool is_denied; /* Its user lacks the permissions. */
    /* Sends on the node's second connection, if it has one, because a broker's alarm blocks any
     * connection that publishes. */
    struct channel second_channel;
    struct channel_claim second_claim;
    struct binding *bindings;
    struct subscription *next_subscription; /* The next to receive the current message. */
    STAILQ_HEAD(, unsent) unsent;
    size_t unsent_count;
};

static struct control_bus *control_bus_from(struct consumer *consumer) {
    return CONTAINER_OF(consumer, struct control_bus, consumer);
}

/* ---- Subscriptions ---- */

static void connect_subscriptions(struct binding *binding) {
    binding->is_connected = true;
    struct subscription *subscription = NULL;
    TAILQ_FOREACH(subscription, &binding->subscriptions, link) {
        if (!subscription->is_connected && subscription->connected)
            subscription->connected(subscription);
        subscription->is_connected = true;
    }
}

static struct declaration *binding_declaration(const struct binding *binding,
                                               enum command_kind kind) {
    struct command command = {.kind = kind};
    memcpy(command.exchange, binding->bus->declaration.exchange, NAME_SIZE);
    memcpy(command.key, binding->key, NAME_SIZE);
    return declaration_new(&command, NULL);
}

static void on_bound(void *waiter, const warren_error *error);

static bool request_bind(struct binding *binding) {
    struct declaration *declaration = binding_declaration(binding, COMMAND_BIND);
    if (!declaration)
        return false;
    declaration->done = on_bound;
    declaration->waiter = binding;
    binding->is_pending = true;
    consumer_change(&binding->bus->consumer, declaration);
    return true;
}

static void on_bound(void *waiter, const warren_error *error) {
    struct binding *binding = waiter;
    binding->is_pending = false;
    if (TAILQ_EMPTY(&binding->subscriptions)) {
        free(binding);
        return;
    }
    connect_subscriptions(binding);
    if (error && binding->bus->consumer.want != WANT_CLOSED)
        request_bind(binding);
}

static struct binding *add_binding(struct control_bus *bus, const char *key, warren_error *error) {
    struct binding *binding = allocate(sizeof *binding, error);
    if (!binding)
        return NULL;
    *binding = (struct binding){.bus = bus};
    TAILQ_INIT(&binding->subscriptions);
    if (name_format(binding->key, "routing key", error, "%s", key)) {
        HASH_ADD_STR(bus->bindings, key, binding);
        if (HASH_WAS_ADDED(binding))
            return binding;
        error_no_memory(error);
    }
    free(binding);
    return NULL;
}

bool control_bus_subscribe(struct control_bus *bus, struct subscription *subscription,
                           const char *key, warren_error *error) {
    struct binding *known = NULL;
    HASH_FIND_STR(bus->bindings, key, known);
    struct binding *binding = known ? known : add_binding(bus, key, error);
    if (!binding)
        return false;
    subscription->binding = binding;
    subscription->is_connected = false;
    TAILQ_INSERT_TAIL(&binding->subscriptions, subscription, link);
    if (binding->is_connected || bus->is_denied)
        connect_subscriptions(binding);
    if (known || request_bind(binding))
        return true;
    control_bus_unsubscribe(subscription);
    return error_no_memory(error);
}

void control_bus_unsubscribe(struct subscription *subscription) {
    struct binding *binding = subscription->binding;
    if (!binding)
        return;
    struct control_bus *bus = binding->bus;
    if (bus->next_subscription == subscription)
        bus->next_subscription = TAILQ_NEXT(subscription, link);
    TAILQ_REMOVE(&binding->subscriptions, subscription, link);
    subscription->binding = NULL;
    if (!TAILQ_EMPTY(&binding->subscriptions))
        return;
    HASH_DELETE(hh, bus->bindings, binding);
    struct declaration *declaration = binding_declaration(binding, COMMAND_UNBIND);
    if (!binding->is_pending)
        free(binding);
    if (declaration)
        consumer_change(&bus->consumer, declaration);
}

static void on_arrived(struct consumer *consumer, const struct arrival *arrival) {
    struct control_bus *bus = control_bus_from(consumer);
    struct binding *binding = NULL;
    HASH_FIND_STR(bus->bindings, arrival->route.key, binding);
    for (struct subscription *subscription = binding ? TAILQ_FIRST(&binding->subscriptions) : NULL;
         subscription; subscription = bus->next_subscription) {
        bus->next_subscription = TAILQ_NEXT(subscription, link);
        subscription->received(subscription, arrival);
    }
    consumer_pass(consumer, arrival);
}

bool control_bus_is_notice(const warren_message *message, const char *kind) {
    const char *stated = warren_message_header(message, HEADER_NOTICE);
    return stated && strcmp(stated, kind) == 0;
}

/* ---- Sending ---- */

static struct channel *sending_channel(struct control_bus *bus) {
    return node_has_second_connection(bus->node) ? &bus->second_channel : &bus->consumer.channel;
}

static bool can_send(struct control_bus *bus) {
    return bus->consumer.is_consuming && sending_channel(bus)->is_open;
}

static void publish(struct control_bus *bus, struct route route, warren_message *message) {
    warren_error error;
    if (!message_check(message, bus->node->settings.max_body_size, &error) ||
        !channel_publish(sending_channel(bus), route, message, false, &error))
        log_write(&bus->node->log, WARREN_LOG_WARNING, NULL,
                  "a control message for \"%s\" could not be sent: %s", route.key, error.message);
}

static void drop_oldest(struct control_bus *bus) {
    struct unsent *unsent = STAILQ_FIRST(&bus->unsent);
    STAILQ_REMOVE_HEAD(&bus->unsent, link);
    bus->unsent_count--;
    warren_message_release(unsent->message);
    free(unsent);
}

static void add_unsent(struct control_bus *bus, struct route route, warren_message *message) {
    const size_t key_size = strlen(route.key) + 1;
    struct unsent *unsent = malloc(sizeof *unsent + key_size);
    if (!unsent)
        return;
    *unsent = (struct unsent){warren_message_ref(message), route.exchange};
    memcpy(unsent->key, route.key, key_size);
    STAILQ_INSERT_TAIL(&bus->unsent, unsent, link);
    if (++bus->unsent_count > MOST_UNSENT)
        drop_oldest(bus);
}

static void send_or_queue(struct control_bus *bus, struct route route, warren_message *message) {
    message_seal(message);
    if (can_send(bus))
        publish(bus, route, message);
    else if (!bus->is_denied)
        add_unsent(bus, route, message);
}

void control_bus_send(struct control_bus *bus, const char *key, warren_message *message) {
    send_or_queue(bus, (struct route){bus->declaration.exchange, key}, message);
    warren_message_release(message);
}

void control_bus_reply(struct control_bus *bus, const warren_message *request,
                       warren_message *message) {
    const char *reply_to = dialect_reply_to(request);
    if (reply_to && *reply_to && reply_address_is_sound(reply_to)) {
        dialect_encode_reply(message, request);
        send_or_queue(bus, (struct route){"", reply_to}, message);
    }
    warren_message_release(message);
}

/* ---- Opening and closing ---- */

static void close_once(struct control_bus *bus) {
    if (bus->consumer.want != WANT_CLOSED)
        consumer_close(&bus->consumer, 0);
}

static void send_unsent(struct control_bus *bus) {
    if (!can_send(bus))
        return;
    for (const struct unsent *unsent = NULL; (unsent = STAILQ_FIRST(&bus->unsent));) {
        publish(bus, (struct route){unsent->exchange, unsent->key}, unsent->message);
        drop_oldest(bus);
    }
    if (bus->node->connection.leaving)
        close_once(bus);
}

static void on_second_opened(struct channel *channel) {
    send_unsent(CONTAINER_OF(channel, struct control_bus, second_channel));
}

/* The exchange may have been deleted. The restart declares it again, and on_ready then reopens this
 * channel. */
static void on_second_ended(struct channel *channel, const warren_error *error) {
    struct control_bus *bus = CONTAINER_OF(channel, struct control_bus, second_channel);
    if (bus->node->connection.leaving)
        close_once(bus);
    else if (channel->state == CHANNEL_CLOSED && bus->is_ready)
        consumer_restart(&bus->consumer);
}

static void on_ready(struct consumer *consumer) {
    struct control_bus *bus = control_bus_from(consumer);
    struct channel *channel = sending_channel(bus);
    bus->is_ready = true;
    bus->is_denied = false;
    if (channel->state == CHANNEL_NEW || channel->state == CHANNEL_CLOSED)
        channel_open(channel, NULL);
    if (bus->node->connection.leaving && !connection_is_up(channel->connection))
        close_once(bus);
    else
        send_unsent(bus);
}

static void on_interrupted(struct consumer *consumer, const warren_error *error, bool is_lost) {
    struct control_bus *bus = control_bus_from(consumer);
    bus->is_ready = false;
    const bool was_denied = bus->is_denied;
    if (!is_lost)
        bus->is_denied = broker_error_is_denial(error);
    if (bus->is_denied && !was_denied)
        log_write(&bus->node->log, WARREN_LOG_WARNING, NULL,
                  "this node does without discovery, cancellation and streamed replies, because "
                  "its user may not use \"%s\" and the node's control queue: %s",
                  bus->declaration.exchange, error->message);
    else if (!is_lost && !bus->is_denied)
        log_write(&bus->node->log, WARREN_LOG_WARNING, NULL,
                  "stopped receiving control messages: %s; trying again", error->message);
    while (bus->is_denied && bus->unsent_count)
        drop_oldest(bus);
    for (struct binding *binding = bus->bindings; binding; binding = binding->hh.next)
        connect_subscriptions(binding);
    if (bus->node->connection.leaving)
        close_once(bus);
}

/* A closing connection waits for its consumers. So the bus stays open until it has sent its
 * backlog. */
static void on_connection(struct connection_observer *observer, enum connection_event event) {
    struct control_bus *bus = CONTAINER_OF(observer, struct control_bus, observer);
    if (event == CONNECTION_ENDED || (event == CONNECTION_LEAVING && !bus->unsent_count))
        close_once(bus);
}

static void start(struct work *work) {
    struct control_bus *bus = CONTAINER_OF(work, struct control_bus, start);
    if (bus->node->connection.leaving) {
        close_once(bus);
        return;
    }
    connection_observe(&bus->node->connection, &bus->observer);
    consumer_start(&bus->consumer);
}

static void destroy(struct attachment *attachment) {
    struct control_bus *bus = CONTAINER_OF(attachment, struct control_bus, attachment);
    struct binding *binding = bus->bindings;
    HASH_CLEAR(hh, bus->bindings);
    for (struct binding *next = NULL; binding; binding = next) {
        next = binding->hh.next;
        free(binding);
    }
    while (bus->unsent_count)
        drop_oldest(bus);
    declarations_clear(&bus->consumer.declarations);
    free(bus);
}

bool control_bus_describe_exchange(struct command *declaration, const warren_node *node,
                                   warren_error *error) {
    *declaration = (struct command){
        .kind = COMMAND_DECLARE_EXCHANGE,
        .exchange_type = EXCHANGE_DIRECT,
        .durable = true,
    };
    return name_format(declaration->exchange, "exchange name", error, NAME_OF_CONTROL,
                       node->settings.space);
}

static bool describe_queue(struct control_bus *bus, warren_error *error) {
    struct consumer *consumer = &bus->consumer;
    const char *space = bus->node->settings.space;
    const struct command declare = {
        .kind = COMMAND_DECLARE_QUEUE,
        .exclusive = true,
        .arguments = json_pack("{s:i}", "x-max-length", MOST_QUEUED),
    };
    consumer->is_optional = consumer->renames_queue = consumer->channel.delays_acks = true;
    char prefix[NAME_SIZE];
    const bool is_described =
        (declare.arguments || error_no_memory(error)) &&
        control_bus_describe_exchange(&bus->declaration, bus->node, error) &&
        name_format(prefix, "queue name", error, NAME_OF_CONTROL_QUEUES, space) &&
        consumer_name_privately(consumer, prefix, error) &&
        declarations_add(&consumer->declarations, &bus->declaration, error) &&
        declarations_add(&consumer->declarations, &declare, error);
    json_decref(declare.arguments);
    return is_described;
}

static struct attachment *make_control_bus(void *owner, warren_error *error) {
    static const struct consumer_events events = {
        .arrived = on_arrived,
        .ready = on_ready,
        .interrupted = on_interrupted,
    };
    static const struct channel_events second_events = {on_second_opened, on_second_ended};
    warren_node *node = owner;
    struct control_bus *bus = allocate(sizeof *bus, error);
    if (!bus)
        return NULL;
    *bus = (struct control_bus){
        .attachment.destroy = destroy,
        .node = node,
        .start.run = start,
        .observer.notify = on_connection,
    };
    STAILQ_INIT(&bus->unsent);
    consumer_init(&bus->consumer, &node->connection, &events);
    channel_init(&bus->second_channel, node->publishing->connection, CHANNEL_SENDING,
                 &second_events);
    bus->second_channel.claim = &bus->second_claim;
    if (!describe_queue(bus, error)) {
        destroy(&bus->attachment);
        return NULL;
    }
    loop_post(&node->loop, &bus->start);
    return &bus->attachment;
}

struct control_bus *control_bus_of(warren_node *node, warren_error *error) {
    struct attachment *attachment =
        attachment_get(&node->attachments[NODE_CONTROL_BUS], &node->attachment_lock,
                       make_control_bus, node, error);
    return attachment ? CONTAINER_OF(attachment, struct control_bus, attachment) : NULL;
}

bool control_bus_is_ready(const struct control_bus *bus) {
    return bus->is_ready;
}

bool control_bus_is_denied(const struct control_bus *bus) {
    return bus->is_denied;
}

const struct command *control_bus_declaration(const struct control_bus *bus) {
    return &bus->declaration;
}
