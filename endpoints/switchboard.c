/* A node's queue on SPACE.control, the lines that listen there, and what it sends. The I/O thread
 * owns it. */
#include "endpoints/switchboard.h"

#include "channel/consumer.h"
#include "channel/reply_address.h"
#include "core/container.h"
#include "core/error.h"
#include "core/hash.h"
#include "exchange/names.h"

#include <string.h>

/* Past either of these, the oldest message is dropped. */
enum { MOST_QUEUED = 65536, MOST_UNSENT = 4096 };

/* One binding, and the lines that share it. */
struct jack {
    struct switchboard *switchboard;
    TAILQ_HEAD(, line) lines;
    bool is_binding; /* The consumer has its step, so it must stay in memory. */
    bool is_connected;
    UT_hash_handle hh; /* While it has lines. */
    char key[NAME_SIZE];
};

struct unsent {
    warren_message *message;
    const char *exchange;
    STAILQ_ENTRY(unsent) link;
    char key[];
};

struct switchboard {
    struct attachment attachment;
    warren_node *node;
    struct command declaration;
    struct work start;
    struct connection_observer observer;
    struct consumer consumer;
    atomic_bool is_ready;
    /* On a node's second connection, since an alarm stops any connection that publishes. */
    struct channel second_channel;
    struct jack *jacks;
    struct line *next_line; /* Of the message that is being heard. */
    STAILQ_HEAD(, unsent) unsent;
    size_t unsent_count;
};

static struct switchboard *switchboard_from(struct consumer *consumer) {
    return CONTAINER_OF(consumer, struct switchboard, consumer);
}

/* ---- Listening ---- */

static void connect_lines(struct jack *jack) {
    jack->is_connected = true;
    struct line *line = NULL;
    TAILQ_FOREACH(line, &jack->lines, link) {
        if (!line->is_connected && line->connected)
            line->connected(line);
        line->is_connected = true;
    }
}

static struct step *binding_step(const struct jack *jack, enum command_kind kind) {
    struct command command = {.kind = kind};
    memcpy(command.exchange, jack->switchboard->declaration.exchange, NAME_SIZE);
    memcpy(command.key, jack->key, NAME_SIZE);
    return step_new(&command, NULL);
}

static void on_bound(void *waiter, const warren_error *error);

static bool bind_jack(struct jack *jack) {
    struct step *step = binding_step(jack, COMMAND_BIND);
    if (!step)
        return false;
    step->done = on_bound;
    step->waiter = jack;
    jack->is_binding = true;
    consumer_change(&jack->switchboard->consumer, step);
    return true;
}

static void on_bound(void *waiter, const warren_error *error) {
    struct jack *jack = waiter;
    jack->is_binding = false;
    if (TAILQ_EMPTY(&jack->lines)) {
        free(jack);
        return;
    }
    connect_lines(jack);
    if (error && jack->switchboard->consumer.want != WANT_CLOSED)
        bind_jack(jack);
}

static struct jack *add_jack(struct switchboard *switchboard, const char *key,
                             warren_error *error) {
    struct jack *jack = allocate(sizeof *jack, error);
    if (!jack)
        return NULL;
    *jack = (struct jack){.switchboard = switchboard};
    TAILQ_INIT(&jack->lines);
    if (name_format(jack->key, "routing key", error, "%s", key)) {
        HASH_ADD_STR(switchboard->jacks, key, jack);
        if (HASH_WAS_ADDED(jack))
            return jack;
        error_no_memory(error);
    }
    free(jack);
    return NULL;
}

bool switchboard_listen(struct switchboard *switchboard, struct line *line, const char *key,
                        warren_error *error) {
    struct jack *known = NULL;
    HASH_FIND_STR(switchboard->jacks, key, known);
    struct jack *jack = known ? known : add_jack(switchboard, key, error);
    if (!jack)
        return false;
    line->jack = jack;
    line->is_connected = false;
    TAILQ_INSERT_TAIL(&jack->lines, line, link);
    if (jack->is_connected)
        connect_lines(jack);
    if (known || bind_jack(jack))
        return true;
    switchboard_hang_up(line);
    return error_no_memory(error);
}

void switchboard_hang_up(struct line *line) {
    struct jack *jack = line->jack;
    if (!jack)
        return;
    struct switchboard *switchboard = jack->switchboard;
    if (switchboard->next_line == line)
        switchboard->next_line = TAILQ_NEXT(line, link);
    TAILQ_REMOVE(&jack->lines, line, link);
    line->jack = NULL;
    if (!TAILQ_EMPTY(&jack->lines))
        return;
    HASH_DELETE(hh, switchboard->jacks, jack);
    struct step *step = binding_step(jack, COMMAND_UNBIND);
    if (!jack->is_binding)
        free(jack);
    if (step)
        consumer_change(&switchboard->consumer, step);
}

static void on_arrived(struct consumer *consumer, const struct arrival *arrival) {
    struct switchboard *switchboard = switchboard_from(consumer);
    struct jack *jack = NULL;
    HASH_FIND_STR(switchboard->jacks, arrival->route.key, jack);
    for (struct line *line = jack ? TAILQ_FIRST(&jack->lines) : NULL; line;
         line = switchboard->next_line) {
        switchboard->next_line = TAILQ_NEXT(line, link);
        line->heard(line, arrival);
    }
    consumer_pass(consumer, arrival);
}

/* ---- Sending ---- */

static struct channel *way_out(struct switchboard *switchboard) {
    return node_has_second_connection(switchboard->node) ? &switchboard->second_channel
                                                         : &switchboard->consumer.channel;
}

static bool can_send(struct switchboard *switchboard) {
    return switchboard->consumer.is_consuming && way_out(switchboard)->is_open;
}

static void publish(struct switchboard *switchboard, struct route route, warren_message *message) {
    warren_error error;
    if (!message_check(message, switchboard->node->settings.max_body_size, &error) ||
        !channel_publish(way_out(switchboard), route, message, false, &error))
        log_write(&switchboard->node->log, WARREN_LOG_WARNING, NULL,
                  "a control message for \"%s\" could not be sent: %s", route.key, error.message);
}

static void drop_oldest(struct switchboard *switchboard) {
    struct unsent *unsent = STAILQ_FIRST(&switchboard->unsent);
    STAILQ_REMOVE_HEAD(&switchboard->unsent, link);
    switchboard->unsent_count--;
    warren_message_release(unsent->message);
    free(unsent);
}

static void keep(struct switchboard *switchboard, struct route route, warren_message *message) {
    const size_t key_size = strlen(route.key) + 1;
    struct unsent *unsent = malloc(sizeof *unsent + key_size);
    if (!unsent)
        return;
    *unsent = (struct unsent){warren_message_ref(message), route.exchange};
    memcpy(unsent->key, route.key, key_size);
    STAILQ_INSERT_TAIL(&switchboard->unsent, unsent, link);
    if (++switchboard->unsent_count > MOST_UNSENT)
        drop_oldest(switchboard);
}

static void send_or_keep(struct switchboard *switchboard, struct route route,
                         warren_message *message) {
    message_seal(message);
    if (can_send(switchboard))
        publish(switchboard, route, message);
    else
        keep(switchboard, route, message);
}

void switchboard_send(struct switchboard *switchboard, const char *key, warren_message *message) {
    send_or_keep(switchboard, (struct route){switchboard->declaration.exchange, key}, message);
    warren_message_release(message);
}

void switchboard_reply(struct switchboard *switchboard, const warren_message *request,
                       warren_message *message) {
    const char *reply_to = message_text(request, PROPERTY_REPLY_TO);
    if (reply_to && *reply_to && reply_address_is_sound(reply_to)) {
        message_set_property(message, PROPERTY_CORRELATION_ID,
                             request->properties[PROPERTY_CORRELATION_ID],
                             request->property_sizes[PROPERTY_CORRELATION_ID]);
        send_or_keep(switchboard, (struct route){"", reply_to}, message);
    }
    warren_message_release(message);
}

/* ---- Its life ---- */

static void close_once(struct switchboard *switchboard) {
    if (switchboard->consumer.want != WANT_CLOSED)
        consumer_close(&switchboard->consumer, 0);
}

static void send_unsent(struct switchboard *switchboard) {
    if (!can_send(switchboard))
        return;
    for (const struct unsent *unsent = NULL; (unsent = STAILQ_FIRST(&switchboard->unsent));) {
        publish(switchboard, (struct route){unsent->exchange, unsent->key}, unsent->message);
        drop_oldest(switchboard);
    }
    if (switchboard->node->connection.leaving)
        close_once(switchboard);
}

static void on_second_opened(struct channel *channel) {
    send_unsent(CONTAINER_OF(channel, struct switchboard, second_channel));
}

/* The exchange may be gone. The consumer declares it again, and its being ready opens this. */
static void on_second_ended(struct channel *channel, const warren_error *error) {
    struct switchboard *switchboard = CONTAINER_OF(channel, struct switchboard, second_channel);
    if (switchboard->node->connection.leaving)
        close_once(switchboard);
    else if (channel->state == CHANNEL_CLOSED && switchboard->is_ready)
        consumer_restart(&switchboard->consumer);
}

static void on_ready(struct consumer *consumer) {
    struct switchboard *switchboard = switchboard_from(consumer);
    struct channel *channel = way_out(switchboard);
    switchboard->is_ready = true;
    if (channel->state == CHANNEL_NEW || channel->state == CHANNEL_CLOSED)
        channel_open(channel, NULL);
    if (switchboard->node->connection.leaving && !connection_is_up(channel->connection))
        close_once(switchboard);
    else
        send_unsent(switchboard);
}

static void on_interrupted(struct consumer *consumer, const warren_error *error, bool is_lost) {
    struct switchboard *switchboard = switchboard_from(consumer);
    switchboard->is_ready = false;
    if (!is_lost)
        log_write(&switchboard->node->log, WARREN_LOG_WARNING, NULL,
                  "stopped receiving control messages: %s; trying again", error->message);
    for (struct jack *jack = switchboard->jacks; jack; jack = jack->hh.next)
        connect_lines(jack);
    if (switchboard->node->connection.leaving)
        close_once(switchboard);
}

/* A connection that is leaving waits for its consumers, which gives the unsent their chance. */
static void on_connection(struct connection_observer *observer, enum connection_event event) {
    struct switchboard *switchboard = CONTAINER_OF(observer, struct switchboard, observer);
    if (event == CONNECTION_ENDED || (event == CONNECTION_LEAVING && !switchboard->unsent_count))
        close_once(switchboard);
}

static void start(struct work *work) {
    struct switchboard *switchboard = CONTAINER_OF(work, struct switchboard, start);
    if (switchboard->node->connection.leaving) {
        close_once(switchboard);
        return;
    }
    connection_observe(&switchboard->node->connection, &switchboard->observer);
    consumer_start(&switchboard->consumer);
}

static void destroy(struct attachment *attachment) {
    struct switchboard *switchboard = CONTAINER_OF(attachment, struct switchboard, attachment);
    struct jack *jack = switchboard->jacks;
    HASH_CLEAR(hh, switchboard->jacks);
    for (struct jack *next = NULL; jack; jack = next) {
        next = jack->hh.next;
        free(jack);
    }
    while (switchboard->unsent_count)
        drop_oldest(switchboard);
    recipe_clear(&switchboard->consumer.recipe);
    recipe_clear(&switchboard->consumer.changes);
    free(switchboard);
}

bool switchboard_describe_exchange(struct command *declaration, const warren_node *node,
                                   warren_error *error) {
    *declaration = (struct command){
        .kind = COMMAND_DECLARE_EXCHANGE,
        .exchange_type = EXCHANGE_DIRECT,
        .durable = true,
    };
    return name_format(declaration->exchange, "exchange name", error, NAME_OF_CONTROL,
                       node->settings.space);
}

static bool describe_queue(struct switchboard *switchboard, warren_error *error) {
    struct consumer *consumer = &switchboard->consumer;
    const char *space = switchboard->node->settings.space;
    const struct command declare = {
        .kind = COMMAND_DECLARE_QUEUE,
        .exclusive = true,
        .arguments = json_pack("{s:i}", "x-max-length", MOST_QUEUED),
    };
    consumer->renames_queue = consumer->channel.acks_at_leisure = true;
    char prefix[NAME_SIZE];
    const bool is_described =
        (declare.arguments || error_no_memory(error)) &&
        switchboard_describe_exchange(&switchboard->declaration, switchboard->node, error) &&
        name_format(prefix, "queue name", error, NAME_OF_SWITCHBOARDS, space) &&
        consumer_name_privately(consumer, prefix, error) &&
        recipe_add(&consumer->recipe, &switchboard->declaration, error) &&
        recipe_add(&consumer->recipe, &declare, error);
    json_decref(declare.arguments);
    return is_described;
}

static struct attachment *make_switchboard(void *owner, warren_error *error) {
    static const struct consumer_events events = {
        .arrived = on_arrived,
        .ready = on_ready,
        .interrupted = on_interrupted,
    };
    static const struct channel_events second_events = {on_second_opened, on_second_ended};
    warren_node *node = owner;
    struct switchboard *switchboard = allocate(sizeof *switchboard, error);
    if (!switchboard)
        return NULL;
    *switchboard = (struct switchboard){
        .attachment.destroy = destroy,
        .node = node,
        .start.run = start,
        .observer.notify = on_connection,
    };
    STAILQ_INIT(&switchboard->unsent);
    consumer_init(&switchboard->consumer, &node->connection, &events);
    channel_init(&switchboard->second_channel, node->publishing->connection, CHANNEL_SENDING,
                 &second_events);
    if (!describe_queue(switchboard, error)) {
        destroy(&switchboard->attachment);
        return NULL;
    }
    loop_post(&node->loop, &switchboard->start);
    return &switchboard->attachment;
}

struct switchboard *switchboard_of(warren_node *node, warren_error *error) {
    struct attachment *attachment =
        attachment_get(&node->attachments[NODE_SWITCHBOARD], &node->attachment_lock,
                       make_switchboard, node, error);
    return attachment ? CONTAINER_OF(attachment, struct switchboard, attachment) : NULL;
}

bool switchboard_is_ready(const struct switchboard *switchboard) {
    return switchboard->is_ready;
}

const struct command *switchboard_declaration(const struct switchboard *switchboard) {
    return &switchboard->declaration;
}
