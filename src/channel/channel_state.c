/* The one table of a channel's transitions. Any thread. */
#include "channel/channel_state.h"

#include "core/error.h"

#define OPENING CHANNEL_OPENING
#define ACTIVE CHANNEL_ACTIVE
#define ACCEPTED CHANNEL_ACCEPTED
#define CLOSING CHANNEL_CLOSING
#define CLOSED CHANNEL_CLOSED
#define RECOVER CHANNEL_RECOVERING
#define NO 0

/* clang-format off */
static const enum channel_state transitions[CHANNEL_STATE_END][CHANNEL_ACTION_END] = {
    /*                      open     opened   send      accept    settle    last     close    end     lose */
    [CHANNEL_NEW]        = {OPENING, NO,      NO,       NO,       NO,       NO,      CLOSED,  NO,     RECOVER},
    [CHANNEL_OPENING]    = {NO,      ACTIVE,  NO,       NO,       NO,       NO,      CLOSING, CLOSED, RECOVER},
    [CHANNEL_ACTIVE]     = {NO,      NO,      ACTIVE,   ACCEPTED, NO,       NO,      CLOSING, CLOSED, RECOVER},
    [CHANNEL_ACCEPTED]   = {NO,      NO,      ACCEPTED, ACCEPTED, ACCEPTED, ACTIVE,  CLOSING, CLOSED, RECOVER},
    [CHANNEL_CLOSING]    = {NO,      CLOSING, CLOSING,  NO,       CLOSING,  CLOSING, CLOSING, CLOSED, CLOSED},
    [CHANNEL_CLOSED]     = {OPENING, NO,      NO,       NO,       NO,       NO,      CLOSED,  NO,     RECOVER},
    [CHANNEL_RECOVERING] = {OPENING, NO,      NO,       NO,       NO,       NO,      CLOSED,  NO,     RECOVER},
};
/* clang-format on */

static const char *const state_names[CHANNEL_STATE_END] = {
    [CHANNEL_NEW] = "new",
    [CHANNEL_OPENING] = "opening",
    [CHANNEL_ACTIVE] = "active",
    [CHANNEL_ACCEPTED] = "accepted",
    [CHANNEL_CLOSING] = "closing",
    [CHANNEL_CLOSED] = "closed",
    [CHANNEL_RECOVERING] = "recovering",
};

static const char *const action_names[CHANNEL_ACTION_END] = {
    [CHANNEL_OPEN] = "open",
    [CHANNEL_OPENED] = "finish opening",
    [CHANNEL_SEND] = "send",
    [CHANNEL_ACCEPT] = "accept a delivery",
    [CHANNEL_SETTLE] = "settle a delivery",
    [CHANNEL_SETTLE_LAST] = "settle its last delivery",
    [CHANNEL_CLOSE] = "close",
    [CHANNEL_END] = "be closed by the broker",
    [CHANNEL_LOSE] = "lose its connection",
};

bool channel_state_apply(enum channel_state *state, enum channel_action action,
                         warren_error *error) {
    const enum channel_state next = transitions[*state][action];
    if (next == NO)
        return error_set(error, WARREN_WRONG_STATE, "a channel that is %s cannot %s",
                         state_names[*state], action_names[action]);
    *state = next;
    return true;
}
