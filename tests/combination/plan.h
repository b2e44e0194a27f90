/* The one run of this program's process: its settings, its sizes, and what the handler is to do
 * with each message. It is drawn before any thread starts, and only read from then on. */
#ifndef COMBINATION_PLAN_H
#define COMBINATION_PLAN_H

#include "combination/settings.h"

#include <warren/warren.h>

/* Messages are numbered from 1, in the order of these groups. An ordered publisher numbers only the
 * first two. */
enum {
    ROUNDS = 3,
    ROUND_MESSAGES = 24,
    LAST_IN_ROUNDS = ROUNDS * ROUND_MESSAGES,
    LAST_IN_TAIL = LAST_IN_ROUNDS + 8,     /* Sent just before the workers close for good. */
    FIRST_UNSIGNED = LAST_IN_TAIL + 1,     /* Sent without a signature, one in each round. */
    FIRST_DECOY = FIRST_UNSIGNED + ROUNDS, /* Their headers match no binding. One in each round. */
    FIRST_DELAYED = FIRST_DECOY + ROUNDS,
    DELAYED_IN_ROUND = 3,
    STALE_MESSAGE = FIRST_DELAYED + ROUNDS * DELAYED_IN_ROUND, /* Expires before a worker opens. */
    FIRST_PROBE = STALE_MESSAGE + 1, /* Sent one by one, to see which worker gets them. */
    LAST_MESSAGE = FIRST_PROBE + 24,
};

enum {
    BODY_SIZE = 2048,
    MOST_IN_BURST = 8, /* Between two flushes of the publisher, and so in a pack. */
    MOST_PREFETCH = 8,
    POOL_SIZE = 2,
    KEY_COUNT = 3,
    ATTEMPTS = 3,
    SERVER_CRASHES = 3, /* A server has no option for it. */
    REJECTED_CODE = 422,
    RETRY_CODE = 503,
    LOW_PRIORITY = 3,
    HIGH_PRIORITY = 7, /* From RabbitMQ 4.0, a quorum queue tells these two apart too. */
    SHORT_EXPIRATION_MS = 2,
    LONG_EXPIRATION_MS = 600000,
    MOST_DELAY_MS = 150,
    MOST_PER_SECOND = 500,
    BATCH_WAIT_MS = 5,
};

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
    int twin;     /* The other message with the same id, or 0. */
    int priority; /* Each of these three is 0 for none. */
    int expiration_ms;
    unsigned delay_ms;
    bool is_one_way;
};

extern struct plan {
    struct settings_drawn settings;
    int transport;
    unsigned prefetch;
    unsigned max_held;   /* Behind the gaps of an ordered listener. */
    unsigned crashes;    /* That make a dead letter. */
    unsigned max_bodies; /* That fit the listener's max_bytes. */
    unsigned max_burst;  /* Of the rate limit. */
    unsigned batch_size; /* 1 without batches. */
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
    return number >= FIRST_UNSIGNED && number < FIRST_DECOY;
}

static inline bool is_decoy(int number) {
    return number >= FIRST_DECOY && number < FIRST_DELAYED;
}

static inline bool is_delayed(int number) {
    return plan.messages[number].delay_ms > 0;
}

/* Whether it has a place in the order. */
static inline bool is_numbered(int number) {
    return number <= LAST_IN_TAIL;
}

/* Twins agree in all that makes a duplicate, and take it from the first of them. */
static inline int identity_of(int number) {
    const int twin = plan.messages[number].twin;
    return twin && twin < number ? twin : number;
}

static inline bool may_expire(int number) {
    return plan.messages[number].expiration_ms == SHORT_EXPIRATION_MS;
}

/* Whether another worker may take some messages, or the broker withhold them. */
bool plan_shares_messages(void);

/* Whether a listener may miss numbers, or wait for one that is behind a full window. */
bool plan_has_gaps(void);

bool plan_has_dead_letter_exchange(void);
bool plan_has_dialect(void);

/* What a call asks for. All but "work" are for the catch-all. */
const char *plan_operation(int number);

/* By its option, or by the broker's default. */
bool plan_queue_is_quorum(void);

/* New, with no thread yet. It signs and verifies if the run is signed. */
warren_process *plan_process(warren_node *node, const char *name);

#endif
