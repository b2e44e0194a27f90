/* The one run of this program's process: its settings, its sizes, and what the handler is to do
 * with each message. It is drawn before any thread starts, and only read from then on. */
#ifndef COMBINATION_PLAN_H
#define COMBINATION_PLAN_H

#include "combination/settings.h"

#include <warren/warren.h>

/* Messages are numbered from 1, in the order of these three groups. */
enum {
    ROUNDS = 3,
    ROUND_MESSAGES = 24,
    LAST_IN_ROUNDS = ROUNDS * ROUND_MESSAGES,
    LAST_IN_TAIL = LAST_IN_ROUNDS + 8,    /* Sent just before the workers close for good. */
    LAST_MESSAGE = LAST_IN_TAIL + ROUNDS, /* Sent without a signature, one in each round. */
};

enum {
    BODY_SIZE = 2048,
    MOST_IN_BURST = 8, /* Between two flushes of the publisher, and so in a pack. */
    POOL_SIZE = 2,
    KEY_COUNT = 3,
    ATTEMPTS = 3,
    SERVER_CRASHES = 3, /* A server has no option for it. */
    REJECTED_CODE = 422,
    RETRY_CODE = 503,
};

#define QUEUE_NAME "jobs"

enum action {
    DO_ACK,
    DO_RETRY_ONCE,
    DO_RETRY_ALWAYS,
    DO_REJECT,
    DO_REQUEUE_ONCE,
    DO_CRASH_ONCE,
    DO_CRASH_ALWAYS,
};

enum timing { AT_ONCE, AFTER_DEFERRING, AFTER_BLOCKING };

struct planned_message {
    enum action action;
    enum timing timing;
    int twin; /* The other message with the same id, or 0. */
};

extern struct plan {
    struct settings_drawn settings;
    int transport;
    unsigned prefetch;
    unsigned max_held;   /* Behind the gaps of an ordered listener. */
    unsigned crashes;    /* That make a dead letter. */
    unsigned max_bodies; /* That fit the listener's max_bytes. */
    bool has_key;        /* For the pool. */
    struct planned_message messages[LAST_MESSAGE + 1];
} plan;

void plan_draw(unsigned seed, int transport);

static inline bool has(enum trait trait) {
    return plan.settings.has[trait];
}

static inline bool is_kind(enum listener_kind kind) {
    return plan.settings.kind == kind;
}

static inline bool is_unsigned(int number) {
    return number > LAST_IN_TAIL;
}

/* Whether a listener may miss numbers: another worker takes them, or the broker withholds them. */
bool plan_has_gaps(void);

/* New: the message of that number. */
warren_message *plan_message(int number);

/* Fails the test unless the body is one that plan_message made. */
int plan_number_of(const warren_message *message);

/* New, and closes with the node: a handle on the queue that the workers share. */
warren_queue *plan_queue(warren_node *node);

/* By its option, or by the broker's default. */
bool plan_queue_is_quorum(void);

/* New, with no thread yet. It signs and verifies if the run is signed. */
warren_process *plan_process(warren_node *node, const char *name);

#endif
