/* A mailbox that distributes messages inside one program. It may have any number of senders. Each
 * message goes to exactly one receiver of its type, in round robin. The receivers may be on one
 * process or on several.
 *
 * To distribute an endpoint's messages over several processes, see warren_dispatch_options in
 * listener.h. */
#ifndef WARREN_MAILBOX_H
#define WARREN_MAILBOX_H

#include <warren/future.h>

WARREN_BEGIN_API

/* Holds messages until their receivers take them. */
typedef struct warren_mailbox warren_mailbox;

/* One callback that receives a share of the messages of one type. */
typedef struct warren_receiver warren_receiver;

/* Returns a message's key, which may be any number, such as an id. Messages with equal keys go to
 * the same receiver, in the order that they were sent. A key moves to another receiver only when
 * receivers open or close, and its messages stay in order then too. */
typedef uint64_t warren_key_function(warren_message *message, void *state);

/* Hashes a string, for a warren_key_function to return. NULL is treated as "". */
uint64_t warren_key_of(const char *text);

typedef struct warren_mailbox_options {
    warren_key_function *key; /* Runs on the sending thread. Default: strict round robin. */
    void *state;              /* Passed to `key`. */
    /* The most messages that may wait. Further sends fail with WARREN_FULL. Default 1,000,000. */
    unsigned max_messages;
    /* Makes the mailbox use no locks. One thread must then do everything: send, run the receivers'
     * processes, and close them. */
    bool single_threaded;
    WARREN_RESERVED;
} warren_mailbox_options;

typedef struct warren_mailbox_stats {
    uint64_t delivered; /* Messages given to a receiver so far. */
    uint64_t dropped;   /* Messages dropped because they had no receiver. */
    uint64_t waiting;   /* Messages waiting now. */
    uint64_t types;     /* Types that have a receiver now. */
    WARREN_RESERVED;
} warren_mailbox_stats;

/* Returns a new mailbox with no receivers. */
warren_mailbox *warren_mailbox_new(const warren_mailbox_options *options, warren_error *error);

/* Releases the mailbox. Its receivers stay open, and still get the messages that were sent. */
void warren_mailbox_release(warren_mailbox *mailbox);

/* Sends a message to one receiver of `type`. Takes `message`, which may be NULL for an empty one.
 * The receiver's callback runs in the conversation that is current now. If `type` has no receiver,
 * the message is dropped and counted, and this fails with WARREN_NOT_FOUND. */
bool warren_mailbox_send(warren_mailbox *mailbox, const char *type, warren_message *message,
                         warren_error *error);

/* Like warren_mailbox_send, but returns a new future for the reply. The future fails with
 * WARREN_NOT_FOUND if the last receiver closes before delivery. A request that is cancelled while
 * it waits is not delivered. */
warren_future *warren_mailbox_request(warren_mailbox *mailbox, const char *type,
                                      warren_message *message, warren_error *error);

/* Returns a copy of the mailbox's counts. */
warren_mailbox_stats warren_mailbox_get_stats(warren_mailbox *mailbox);

/* Receives one message. The callback takes `message`, and may change it, send it on or release it.
 *
 * `reply` is NULL unless the message is a request. Resolve or fail `reply`, or take a reference to
 * do so later. If you do neither, or release it without an answer, the request fails with a 500. */
typedef void warren_mail_callback(warren_message *message, warren_future *reply, void *state);

typedef struct warren_receiver_options {
    void *state; /* Passed to the callback. */
    /* Not supported: setting it fails with WARREN_INVALID. Each message goes to only one receiver,
     * so a message that the filter refused would reach nobody. Give such messages their own type
     * instead. */
    bool (*filter)(warren_message *message, void *state);
    WARREN_RESERVED;
} warren_receiver_options;

/* Returns a new receiver, which runs `callback` on `process` for its share of the messages of
 * `type`. */
warren_receiver *warren_receiver_open(warren_process *process, warren_mailbox *mailbox,
                                      const char *type, warren_mail_callback *callback,
                                      const warren_receiver_options *options, warren_error *error);

/* Closes the receiver. The others keep their places in the round robin, and share the messages that
 * were waiting for this one. */
void warren_receiver_close(warren_receiver *receiver);

WARREN_END_API

#endif
