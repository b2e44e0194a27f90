/*
 * Tracks who follows whom and who is connected, and sends each event to the right users. The main
 * thread owns the state.
 */
#ifndef ACTIVITY_USERS_H
#define ACTIVITY_USERS_H

#include "activity.h"

#include <sys/queue.h>

/* One connection of a user, who may have several. */
struct session {
    void (*notify)(struct session *session, const char *line, size_t size);
    struct user *user;
    LIST_ENTRY(session) of_user;
    LIST_ENTRY(session) of_all;
};

/* Starts zeroed. */
struct users {
    struct user *table; /* Only those who are connected, follow or are followed. */
    LIST_HEAD(, session) sessions;
};

/* Returns false if out of memory, as does users_apply. */
bool users_connect(struct users *users, const char *id, struct session *session);
void users_disconnect(struct users *users, struct session *session);

/* Applies the event, and sends `line` to the users that it concerns. */
bool users_apply(struct users *users, const struct activity *activity, const char *line,
                 size_t size);

/* Call it after all users have disconnected. */
void users_clear(struct users *users);

#endif
