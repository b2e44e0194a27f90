/* A connection to the broker. It connects, numbers the channels, and reconnects with a new
 * transport when the old one is lost. The I/O thread owns it. Any thread may read its atomic
 * fields. */
#ifndef CHANNEL_CONNECTION_H
#define CHANNEL_CONNECTION_H

#include "channel/backoff.h"
#include "channel/channel_limit.h"
#include "channel/declaration_attempt.h"
#include "channel/fatal_declarations.h"
#include "channel/problems.h"
#include "channel/size_limit.h"
#include "channel/user_id.h"
#include "core/log.h"

/* RabbitMQ offers no more by default. */
enum { CONNECTION_CHANNEL_MAX = 2047 };

enum connection_event {
    CONNECTION_UP,
    /* Each part has tried to restore itself. What was refused gets one more attempt before the
     * senders start, because another part may have declared what it needed meanwhile. */
    CONNECTION_RETRY_REFUSED,
    CONNECTION_RESTORED,      /* `is_restored` has become true, or `is_restoring` false. */
    CONNECTION_QUEUE_BACK,    /* A consumer has declared `queue_back` again, after its deletion. */
    CONNECTION_EXCHANGE_BACK, /* A sender has declared `exchange_back` again, after its deletion. */
    /* A queue is being bound to the auto-delete exchange `exchange_back`, which may be new. */
    CONNECTION_EXCHANGE_IN_USE,
    CONNECTION_ROOM,           /* What the broker's limit on channels allows may have changed. */
    CONNECTION_AT_QUEUE_LIMIT, /* On the node's first: the broker has just refused a new queue. */
    CONNECTION_DOWN,    /* An attempt failed or the connection was lost; `problem` says why. */
    CONNECTION_BLOCKED, /* The broker stopped reading, or resumed: see `blocked_by`. */
    CONNECTION_DRAINED, /* It is no longer congested. */
    /* On the node's first, which still works as usual: listeners are to close without delay. */
    CONNECTION_NODE_CLOSING,
    CONNECTION_LEAVING, /* It is closing. Consumers that no endpoint owns should close now. */
    CONNECTION_ENDED,   /* It is closed, and will not reconnect. */
};

/* Embedded in the observer, which may call connection_forget from inside `notify`. */
struct connection_observer {
    void (*notify)(struct connection_observer *observer, enum connection_event event);
    TAILQ_ENTRY(connection_observer) link;
};

struct connection_settings {
    const struct address *addresses;
    size_t address_count;
    const char *name;
    unsigned connect_timeout_ms;
    size_t max_body_size;
    struct backoff backoff;
    bool start_offline; /* Without this, it gives up once every address has failed to connect. */
    bool is_optional;   /* The node can do without it, so its outages are no warnings. */
};

struct connection {
    struct loop *loop;
    struct log *log;
    const struct connection_settings *settings;
    struct transport *transport;        /* NULL between attempts. */
    struct transport *closed_transport; /* Destroyed later, outside its own event. */
    struct mem_broker *anchor;
    struct broker_version broker; /* Of the latest connection. */
    struct size_limit size_limit;
    struct fatal_declarations fatal_declarations;
    struct probed_exchange probed_exchange;
    instant new_queues_saved_at; /* When those that `notes_creation` found new are on disk. */
    struct accepted_user_id user_id;
    size_t address_index;
    unsigned failures; /* Failed attempts since the last connection that lasted. */
    bool was_refused;  /* The broker has refused a login since the connection was last up. */
    instant up_since;
    size_t restorer_count;
    bool is_restoring; /* From coming up until each part is restored, refused or given up on. */
    bool is_restored;  /* Senders may start. They give up on a silent part sooner. */
    bool has_retried_refused;
    struct problems problems; /* The node fills in `changed`. */
    const char *queue_back;
    const char *exchange_back;
    struct channel_limit *channel_limit; /* The node's, for both of its connections. */
    struct pool *pool;                   /* Of its own sending channels. */
    struct timer timer; /* The next attempt, or the deadline for restoring or closing. */
    struct deferred_call cleanup;
    bool has_published; /* Since it came up, so an alarm would block it. */
    bool leaving;
    bool ended;
    warren_error problem;       /* Why it is not up. */
    char blocked_by[NAME_SIZE]; /* The broker's reason for not reading, or empty. */
    TAILQ_HEAD(, connection_observer) observers;
    struct connection_observer *next_observer; /* The next one in the notification in progress. */
    TAILQ_HEAD(, channel) recovering;
    struct channel *channels[CONNECTION_CHANNEL_MAX + 1];
    size_t receiving_count;

    atomic_bool up;
    _Atomic uint64_t generation; /* Connections made so far. */
    _Atomic uint64_t channel_count;
    _Atomic uint64_t channels_opened;
};

/* `settings` outlives the connection. */
void connection_init(struct connection *connection, struct loop *loop, struct log *log,
                     const struct connection_settings *settings);

void connection_start(struct connection *connection);

/* Drops the connection if there is one, and makes no attempt until connection_retry_now. Meanwhile
 * it counts as failing. */
void connection_suspend(struct connection *connection);

/* If it is between attempts: forgets its failures, and tries again at once. */
void connection_retry_now(struct connection *connection);

/* Tells the observers of CONNECTION_NODE_CLOSING. */
void connection_note_node_closing(struct connection *connection);

/* Waits for the consumers to close, then closes the connection. CONNECTION_ENDED comes by
 * `deadline`. */
void connection_leave(struct connection *connection, instant deadline);

void connection_observe(struct connection *connection, struct connection_observer *observer);
void connection_forget(struct connection *connection, struct connection_observer *observer);

static inline bool connection_is_up(const struct connection *connection) {
    return atomic_load(&connection->up);
}

static inline bool connection_is_failing(const struct connection *connection) {
    return !connection_is_up(connection) && connection->failures > 0;
}

/* Call the first on CONNECTION_UP. CONNECTION_RESTORED then waits for the second. */
void connection_begin_restoring(struct connection *connection);
void connection_end_restoring(struct connection *connection);

/* The broker has answered one of those parts, so the wait for the rest starts again. */
void connection_note_progress(struct connection *connection);

/* A deleted queue loses its bindings, so others that bound `queue` must do so again. */
void connection_note_queue_back(struct connection *connection, const char *queue);

/* The same for an exchange. `event` is CONNECTION_EXCHANGE_BACK or CONNECTION_EXCHANGE_IN_USE. */
void connection_note_exchange(struct connection *connection, enum connection_event event,
                              const char *exchange);

/* For channel.c: restoring lasts until the channel has no command outstanding. */
void connection_await_channel(struct channel *channel);
void connection_stop_awaiting_channel(struct channel *channel);

/* For channel_limit.c: opens the waiting channels that there is now room for. */
void connection_use_room(struct connection *connection);

/* Starts another transport to the connection's present address. */
struct transport *connection_open_transport(const struct connection *connection,
                                            const struct transport_events *events, void *owner,
                                            warren_error *error);

/* Drops the connection for `reason`, and reconnects only after any other has had its turn. */
void connection_give_way(struct connection *connection, const warren_error *reason);

/* Whether the broker can refuse something about `name` with an error of about `other_bytes` more.
 * RabbitMQ 4 shortens that text to 255 characters instead of bytes, and closes the connection if it
 * then does not fit. So ask this before a question whose answer is a refusal. */
bool connection_can_refuse(const struct connection *connection, const char *name,
                           size_t other_bytes);

bool connection_is_congested(const struct connection *connection);

/* Fills in why something could not be sent in time: the broker is unreachable, blocked or slow.
 * `what` reads like "the message was not sent". Returns false. */
bool connection_explain_delay(const struct connection *connection, const char *what,
                              warren_error *error);

/* For channel.c: gives a channel a number, and takes it back. */
bool connection_add_channel(struct connection *connection, struct channel *channel,
                            warren_error *error);
void connection_remove_channel(struct connection *connection, struct channel *channel);

#endif
