/* The states of a channel and what each allows. Any thread. */
#ifndef CHANNEL_CHANNEL_STATE_H
#define CHANNEL_CHANNEL_STATE_H

#include <warren/error.h>

enum channel_state {
    CHANNEL_NEW = 1,
    CHANNEL_OPENING,
    CHANNEL_ACTIVE,
    CHANNEL_ACCEPTED, /* Holds unsettled deliveries. */
    CHANNEL_CLOSING,  /* Waits for its deliveries to be settled, then for close-ok. */
    CHANNEL_CLOSED,
    CHANNEL_RECOVERING, /* Opens when there is a connection with room for it. */
    CHANNEL_STATE_END,
};

enum channel_action {
    CHANNEL_OPEN,
    CHANNEL_OPENED,      /* The broker has sent open-ok. */
    CHANNEL_SEND,        /* A message or a command. */
    CHANNEL_ACCEPT,      /* A delivery. */
    CHANNEL_SETTLE,      /* Settles a delivery, and others remain. */
    CHANNEL_SETTLE_LAST, /* Settles the last unsettled delivery. */
    CHANNEL_CLOSE,
    CHANNEL_END,  /* The broker closed it, on request or for an error. */
    CHANNEL_LOSE, /* There is no connection, or no room on it. */
    CHANNEL_ACTION_END,
};

/* Changes `state`. If the action is not allowed, fails with WARREN_WRONG_STATE instead. */
bool channel_state_apply(enum channel_state *state, enum channel_action action,
                         warren_error *error);

#endif
