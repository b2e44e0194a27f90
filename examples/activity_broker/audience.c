/* The audience is the subscribers' TCP connections. The main thread owns it. */
#include "audience.h"

#include <err.h>
#include <event2/event.h>
#include <stdlib.h>

struct subscriber {
    struct session session; /* First, so that a pointer to it can be cast. */
    struct audience *audience;
    struct bufferevent *connection;
    char id[MAX_USER_ID + 1];
    bool has_missed_a_line;
    LIST_ENTRY(subscriber) link;
};

static struct evbuffer *output_of(const struct subscriber *subscriber) {
    return bufferevent_get_output(subscriber->connection);
}

static size_t backlog_of(const struct subscriber *subscriber) {
    return evbuffer_get_length(output_of(subscriber));
}

static void count_backlog(struct evbuffer *output, const struct evbuffer_cb_info *change,
                          void *audience) {
    ((struct audience *)audience)->backlog += change->n_added - change->n_deleted;
}

static void disconnect(struct subscriber *subscriber) {
    struct audience *audience = subscriber->audience;
    if (subscriber->session.user)
        users_disconnect(&audience->users, &subscriber->session);
    audience->backlog -= backlog_of(subscriber);
    evbuffer_remove_cb(output_of(subscriber), count_backlog, audience);
    bufferevent_free(subscriber->connection);
    LIST_REMOVE(subscriber, link);
    free(subscriber);
}

/* ---- Writing ---- */

/* If the line cannot be queued, this disconnects the subscriber, who must not miss one silently. */
static void notify(struct session *session, const char *line, size_t size) {
    struct subscriber *subscriber = (struct subscriber *)session;
    if (subscriber->has_missed_a_line || evbuffer_add(output_of(subscriber), line, size) == 0)
        return;
    subscriber->has_missed_a_line = true;
    bufferevent_trigger_event(subscriber->connection, BEV_EVENT_ERROR, BEV_TRIG_DEFER_CALLBACKS);
}

static void disconnect_slowest(struct audience *audience) {
    struct subscriber *slowest = LIST_FIRST(&audience->subscribers);
    for (struct subscriber *other = slowest; other; other = LIST_NEXT(other, link))
        if (backlog_of(other) > backlog_of(slowest))
            slowest = other;
    warnx("disconnected user %s, who is %zu bytes behind", slowest->id, backlog_of(slowest));
    disconnect(slowest);
}

void audience_notify(struct audience *audience, const char *line, size_t size) {
    struct activity activity;
    if (activity_parse(line, size, &activity))
        return;
    if (!users_apply(&audience->users, &activity, line, size))
        warnx("no memory to note that %s follows %s", activity.from, activity.to);
    if (audience->backlog > audience->max_backlog)
        disconnect_slowest(audience);
}

/* ---- Reading the id ---- */

static void identify(struct subscriber *subscriber, size_t size) {
    struct evbuffer *input = bufferevent_get_input(subscriber->connection);
    char line[MAX_LINE];
    if (size > sizeof line || evbuffer_remove(input, line, size) < 0 ||
        !user_id_parse(line, size, subscriber->id)) {
        warnx("disconnected a subscriber whose first line is not a user id");
        disconnect(subscriber);
    } else if (users_connect(&subscriber->audience->users, subscriber->id, &subscriber->session)) {
        warnx("user %s connected", subscriber->id);
    } else {
        warnx("no memory for user %s", subscriber->id);
        disconnect(subscriber);
    }
}

static void on_readable(struct bufferevent *connection, void *argument) {
    struct subscriber *subscriber = argument;
    struct evbuffer *input = bufferevent_get_input(connection);
    const size_t waiting = evbuffer_get_length(input);
    if (subscriber->session.user)
        evbuffer_drain(input, waiting);
    else if (line_size(input))
        identify(subscriber, line_size(input));
    else if (waiting > MAX_LINE)
        identify(subscriber, waiting);
}

/* End of input need not mean a disconnect: a client such as `echo 7 | nc` is still reading. */
static void on_event(struct bufferevent *connection, short what, void *argument) {
    struct subscriber *subscriber = argument;
    const size_t waiting = evbuffer_get_length(bufferevent_get_input(connection));
    if (what != (BEV_EVENT_EOF | BEV_EVENT_READING) || (!subscriber->session.user && !waiting))
        disconnect(subscriber);
    else if (!subscriber->session.user)
        identify(subscriber, waiting);
}

/* ---- Opening and closing ---- */

static bool accept_subscriber(struct bufferevent *connection, void *state) {
    struct audience *audience = state;
    struct subscriber *subscriber = malloc(sizeof *subscriber);
    if (!subscriber || !evbuffer_add_cb(bufferevent_get_output(connection), count_backlog, state)) {
        free(subscriber);
        return false;
    }
    *subscriber = (struct subscriber){
        .session.notify = notify, .audience = audience, .connection = connection};
    LIST_INSERT_HEAD(&audience->subscribers, subscriber, link);
    bufferevent_set_max_single_write(connection, audience->max_backlog);
    bufferevent_setcb(connection, on_readable, NULL, on_event, subscriber);
    bufferevent_enable(connection, EV_READ);
    return true;
}

bool audience_open(struct audience *audience, struct event_base *base,
                   const struct settings *settings) {
    audience->max_backlog = settings->max_backlog;
    audience->port = (struct port){"subscribers", accept_subscriber, audience};
    return port_open(&audience->port, base, settings->host, settings->subscriber_port);
}

void audience_close(struct audience *audience) {
    port_close(&audience->port);
    for (struct subscriber *subscriber = LIST_FIRST(&audience->subscribers), *next = NULL;
         subscriber; subscriber = next) {
        next = LIST_NEXT(subscriber, link);
        disconnect(subscriber);
    }
    users_clear(&audience->users);
}
