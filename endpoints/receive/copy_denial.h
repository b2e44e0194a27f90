/* What a listener knows once the broker has denied its user a retry or a dead letter. It then tries
 * that kind of copy only rarely, and tells the user what to set. The I/O thread owns it. */
#ifndef ENDPOINTS_RECEIVE_COPY_DENIAL_H
#define ENDPOINTS_RECEIVE_COPY_DENIAL_H

#include "channel/command_batch.h"
#include "channel/problems.h"

#include <warren/listener.h>

enum copy_kind { COPY_RETRY, COPY_DEAD_LETTER };

struct copy_denial {
    unsigned count; /* Since the last such copy was confirmed. */
    instant until;  /* No copy is tried before this. */
};

struct copy_denials {
    struct copy_denial of[COPY_DEAD_LETTER + 1];
    struct problem problem; /* While retries wait in memory because of a denial. */
    /* The queue that listener_dead_letters_to_queue is about exists. */
    bool has_target;
    bool is_checking;
    struct command question;
    struct command_batch check;
};

/* Whether the listener declares its queue to send dead letters straight to another, through the
 * default exchange. Any thread, before it opens. */
bool listener_dead_letters_to_queue(const warren_listener *listener);

/* Whether the queue's dead letters keep their routing key, as far as the listener knows. */
bool listener_dead_letters_keep_key(const warren_listener *listener);

/* Call this when the listener first consumes. A denial checks again. */
void copy_denials_check_target(warren_listener *listener);

bool copy_is_denied(const warren_listener *listener, enum copy_kind kind);
void copy_denials_note_denial(warren_listener *listener, enum copy_kind kind,
                              const warren_error *error);
void copy_denials_note_confirm(warren_listener *listener, enum copy_kind kind);

/* Says why rejected messages stay unacknowledged, and what to set. */
void copy_denials_explain(const warren_listener *listener, warren_error *error);

/* The number of retries in memory has changed. */
void copy_denials_review(warren_listener *listener);

void copy_denials_close(warren_listener *listener);

#endif
