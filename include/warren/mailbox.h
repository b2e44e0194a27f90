/* A round-robin mailbox inside the program: any number of senders, and each message goes to exactly
 * one receiver of its type. The receivers take turns, and may sit on one process or on several.
 * To feed several processes from an endpoint, see warren_dispatch_options in listener.h. */
#ifndef WARREN_MAILBOX_H
#define WARREN_MAILBOX_H

#include <warren/future.h>

WARREN_BEGIN_API

/* Holds messages until their receivers take them. */
typedef struct warren_mailbox warren_mailbox;

/* One callback's place among those that take turns at a type. */
typedef struct warren_receiver warren_receiver;

/* Messages with equal keys go to the same receiver, in the order they were sent. A key moves only
 * when receivers come or go, and keeps its order then too. Any number will do, such as an id. */
typedef uint64_t warren_key_function(warren_message *message, void *state);

/* The key of a name, for a warren_key_function to return. NULL counts as "". */
uint64_t warren_key_of(const char *text);

typedef struct warren_mailbox_options {
    warren_key_function *key; /* Runs on the sending thread. Default: strict turns. */
    void *state;              /* For `key`. */
    unsigned max_messages; /* That wait; one more is refused with WARREN_FULL. Default 1,000,000. */
    /* Takes no locks. One thread does everything: it sends, runs the receivers' processes, and
     * closes them. */
    bool single_threaded;
    WARREN_RESERVED;
} warren_mailbox_options;

typedef struct warren_mailbox_stats {
    uint64_t delivered; /* Given to a receiver so far. */
    uint64_t dropped;   /* For want of a receiver. */
    uint64_t waiting;   /* Now, as is the next. */
    uint64_t types;     /* Those that have a receiver. */
    WARREN_RESERVED;
} warren_mailbox_stats;

/* New, with no receivers. */
warren_mailbox *warren_mailbox_new(const warren_mailbox_options *options, warren_error *error);

/* Its receivers stay open, and still get what was sent. */
void warren_mailbox_release(warren_mailbox *mailbox);

/* Takes `message`, which may be NULL for an empty one. The receiver's callback runs in the
 * conversation that is current now. If `type` has no receiver, the message is dropped and counted,
 * and this fails with WARREN_NOT_FOUND. */
bool warren_mailbox_send(warren_mailbox *mailbox, const char *type, warren_message *message,
                         warren_error *error);

/* As warren_mailbox_send, and returns a new future for the reply. That fails with WARREN_NOT_FOUND
 * if the last receiver leaves first. A request that is cancelled while it waits is not
 * delivered. */
warren_future *warren_mailbox_request(warren_mailbox *mailbox, const char *type,
                                      warren_message *message, warren_error *error);

/* A copy of its counts. */
warren_mailbox_stats warren_mailbox_get_stats(warren_mailbox *mailbox);

/* Takes `message`: it is yours alone to change, send on or release.
 * `reply` is NULL unless it is a request. Resolve or fail it, or take a reference to do so later;
 * a request that nobody can answer any more fails with a 500. */
typedef void warren_mail_callback(warren_message *message, warren_future *reply, void *state);

typedef struct warren_receiver_options {
    void *state; /* For the callback. */
    /* Refused with WARREN_INVALID, since a message that its one receiver turned down would reach
     * nobody. Send such messages under a type of their own. */
    bool (*filter)(warren_message *message, void *state);
    WARREN_RESERVED;
} warren_receiver_options;

/* New: subscribes `callback`, on `process`, to its share of the messages of `type`. */
warren_receiver *warren_receiver_open(warren_process *process, warren_mailbox *mailbox,
                                      const char *type, warren_mail_callback *callback,
                                      const warren_receiver_options *options, warren_error *error);

/* The others keep their turns, and share what was waiting for this one. */
void warren_receiver_close(warren_receiver *receiver);

WARREN_END_API

#endif
