/* A connection to a broker, its pool of channels, and the thread that does its I/O. */
#ifndef WARREN_NODE_H
#define WARREN_NODE_H

#include <warren/error.h>
#include <warren/log.h>

WARREN_BEGIN_API

/* Most programs open one, and open everything else on it. */
typedef struct warren_node warren_node;

typedef enum warren_node_state {
    WARREN_NODE_CONNECTING,   /* Its first attempt is under way. */
    WARREN_NODE_CONNECTED,    /* Its queues, bindings and consumers have been set up again, too. */
    WARREN_NODE_BLOCKED,      /* The broker has stopped reading, in a memory or disk alarm. */
    WARREN_NODE_DISCONNECTED, /* The connection was lost, or an attempt failed. It keeps trying. */
    WARREN_NODE_CLOSED,       /* The last state. */
} warren_node_state;

/* Hears of each state in turn, from WARREN_NODE_CONNECTING on, and again when a disconnected node
 * has a new kind of cause. `cause` is borrowed, and NULL unless the node is blocked or
 * disconnected. It runs on the log's thread, so it may block and may close the node, after which it
 * is not called again. Otherwise WARREN_NODE_CLOSED comes before warren_node_close returns. */
typedef void warren_node_state_callback(warren_node *node, warren_node_state now,
                                        const warren_error *cause, void *state);

typedef struct warren_node_options {
    /* Prefixes every exchange and queue. Default: WARREN_SPACE, else "warren". */
    const char *space;
    const char *name;            /* The connection's name in the broker's tools. Default: none. */
    unsigned connect_timeout_ms; /* For one attempt, from DNS to login. Default 5 s. */
    unsigned timeout_ms;       /* For opening an endpoint, a declaration and such. Default 10 s. */
    unsigned close_timeout_ms; /* For running work to finish when a handle closes. Default 5 s. */
    /* Channels that the senders share. Default 16, at most 1,000. A sender whose confirms stall for
     * seconds keeps its channel on top of these. */
    unsigned pool_size;
    size_t max_body_size;     /* In bytes, either way. Default 16 MiB, at most 512 MiB. */
    warren_log_callback *log; /* Default: a line on standard error. */
    void *log_state;          /* For `log`. */
    /* The least that is logged. Default WARREN_LOG_WARNING. */
    warren_log_level log_level;
    /* A lost connection is tried again after a pause that doubles from the first to the second. */
    unsigned reconnect_min_ms; /* Default 100 ms. */
    unsigned reconnect_max_ms; /* Default 5 s, or the first if that is more. */
    bool start_offline;        /* Returns at once, and connects whenever the broker is there. */
    /* Sends on a second connection. In an alarm the broker stops reading a connection that sends,
     * so only with this can the node's subscribers go on draining their queues. */
    bool separate_publishing;
    warren_node_state_callback *on_state; /* Hears of each change of state. */
    void *state;                          /* For `on_state`. */
    WARREN_RESERVED;
} warren_node_options;

typedef struct warren_node_stats {
    uint64_t connections;     /* Made so far, those for publishing included. */
    uint64_t channels;        /* Open now. */
    uint64_t channels_opened; /* So far. */
    WARREN_RESERVED;
} warren_node_stats;

/* New. Connects to `url`: amqp://user:password@host:port/vhost?heartbeat=SECONDS, or mem://NAME,
 * which routes inside the program. NULL stands for WARREN_URL, else amqp://localhost.
 * Several URLs with commas between them are tried in turn. */
warren_node *warren_node_open(const char *url, const warren_node_options *options,
                              warren_error *error);

/* Takes no new work, lets running handlers finish, sends what is waiting and hands the rest back
 * to the broker, all within the close timeout. Frees the node and everything opened on it.
 * From a handler, reply or settle first: an open delivery goes back to its queue. */
void warren_node_close(warren_node *node);

/* The prefix of its exchanges and queues. Borrowed. */
const char *warren_node_space(const warren_node *node);

/* Its state now. If it is blocked or disconnected, `cause`, which may be NULL, gets the reason.
 * With two connections this is the state of the one that is worse off. */
warren_node_state warren_node_get_state(warren_node *node, warren_error *cause);

/* "connecting", "connected", "blocked", "disconnected", "closed", or else "unknown". Static. */
const char *warren_node_state_name(warren_node_state state);

/* A copy of its counts. */
warren_node_stats warren_node_get_stats(const warren_node *node);

WARREN_END_API

#endif
