/* Publishes the copies that replace deliveries, and remembers which deliveries may be acknowledged.
 *
 * It has a channel of its own instead of a send queue. Once a quorum queue with `reject-publish`
 * has been full, it refuses the channels that it knows until a fifth of it is free. A new channel
 * is refused only while the queue is over its limit. The I/O thread owns it. */
#ifndef ENDPOINTS_RECEIVE_COPY_WRITER_H
#define ENDPOINTS_RECEIVE_COPY_WRITER_H

#include "channel/connection.h"

struct replacement {
    uint64_t tag;         /* The delivery's, or 0 for none. */
    const char *exchange; /* It must outlive the writer. */
    char key[NAME_SIZE];
    warren_message *copy; /* NULL once it is confirmed, or if the delivery needs none. */
    bool is_removal;      /* The delivery needs no copy. */
    uint64_t sequence;    /* Of the unconfirmed copy, or 0 if it is unsent or was refused. */
};

/* Embedded in its owner. */
struct copy_writer {
    /* A copy was confirmed or refused, or the channel has closed for good. `error` is set if the
     * writer cannot continue. The owner may free a writer whose channel has no number. */
    void (*changed)(struct copy_writer *writer, const warren_error *error);
    struct channel channel;
    bool is_ready; /* The channel is in confirm mode, and has not been refused. */
    bool is_opening;
    bool is_closed;
    struct replacement *held; /* In the order of their tags. */
    size_t count;
    size_t capacity;
    size_t unconfirmed;
};

/* Fill in `changed`, and zero the rest. After a lost connection, it sends its copies again. */
bool copy_writer_open(struct copy_writer *writer, struct connection *connection,
                      warren_error *error);

/* Takes `replacement.copy`, and sends it at once if the writer is ready. */
bool copy_writer_add(struct copy_writer *writer, struct replacement replacement,
                     warren_error *error);

/* Whether it expects an answer from the broker. */
static inline bool copy_writer_is_busy(const struct copy_writer *writer) {
    return writer->is_opening || writer->unconfirmed;
}

/* Sends the unsent and refused copies, together and on a new channel. It must not be busy. */
void copy_writer_send_again(struct copy_writer *writer);

/* Acknowledges and forgets each delivery that needs no more. Returns how many were removals. */
size_t copy_writer_acknowledge(struct copy_writer *writer, struct channel *deliveries);

/* Returns the remaining deliveries to their queue, which counts a delivery for each. */
void copy_writer_hand_back(struct copy_writer *writer, struct channel *deliveries);

/* `changed` follows if the channel still has a number. */
void copy_writer_close(struct copy_writer *writer);

#endif
