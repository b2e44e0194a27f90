/* The private side of a publisher. Event and stream publishers are built on it. The I/O thread owns
 * `pending`, and any thread may use the rest. */
#ifndef ENDPOINTS_PUBSUB_PUBLISHER_H
#define ENDPOINTS_PUBSUB_PUBLISHER_H

#include "endpoints/send/delay_sender.h"
#include "endpoints/send/publish_window.h"
#include "endpoints/send/sender.h"

#include <warren/interceptor.h>
#include <warren/publisher.h>

enum { SOURCE_DIGITS = 16 };

/* Publications that have ended, but are not yet subtracted from the publish window and from the
 * sender's operations. */
struct released_credit {
    size_t messages;
    size_t bytes;
    size_t operations;
};

/* The publications and flushes that have no outcome yet, oldest first. */
struct pending_confirms {
    TAILQ_HEAD(, publication) publications;
    struct timer timer;          /* No later than the oldest one's deadline. */
    size_t failures;             /* Those that the next flush will report. */
    const warren_error *failure; /* The first of them. */
    int64_t last_sequence;       /* For an ordered publisher. */
    struct released_credit credit;
    struct deferred_call return_credit;
    struct delay_sender *delay_sender; /* NULL until the first delayed message. */
};

/* How topic, event and stream publishers differ. */
struct publisher_kind {
    const char *name; /* As in "this is not an event publisher". */
    warren_message_kind message_kind;
    warren_exchange_kind exchange_kind; /* Of its default exchange. */
    size_t size;                        /* Of a struct that starts with the publisher. */
};

struct warren_publisher {
    struct sender sender;
    const struct publisher_kind *kind;
    struct command declaration; /* Of its exchange, or of the queue that it sends straight to. */
    bool has_default_key;
    char default_key[NAME_SIZE];
    bool is_persistent;
    bool is_mandatory;
    bool reports_unroutable;
    bool is_ordered;
    bool assigns_ids;
    _Atomic uint64_t last_id;
    char source[SOURCE_DIGITS + 1]; /* A random id for this publisher. */
    unsigned timeout_ms;
    struct publish_window window;
    struct pending_confirms pending;
};

/* Returns a new publisher of `kind->size` bytes, with the extra bytes zeroed. `default_key` and
 * `options` may be NULL. */
warren_publisher *publisher_open(warren_process *process, const struct publisher_kind *kind,
                                 const char *default_key, const warren_publisher_options *options,
                                 warren_error *error);

/* Checks that `publisher` is not NULL and is of that kind. */
bool publisher_is(const warren_publisher *publisher, const struct publisher_kind *kind,
                  warren_error *error);

/* Takes `message`, which comes from message_for_sending. `key` is NULL for the default. `options`
 * may be NULL, and so may `future`, which on success gets a new one for the outcome. */
bool publisher_send(warren_publisher *publisher, const char *key, warren_message *message,
                    const warren_publish_options *options, warren_future **future,
                    warren_error *error);

#endif
