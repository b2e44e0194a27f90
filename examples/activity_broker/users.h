/* Who follows whom and who is connected, and so who is told of an event. The main thread owns it.
 */
#ifndef ACTIVITY_USERS_H
#define ACTIVITY_USERS_H

#include "activity.h"

#include <sys/queue.h>

/* One connection of a user, who may have several. */
struct presence {
    void (*tell)(struct presence *presence, const char *line, size_t size);
    struct user *user;
    LIST_ENTRY(presence) of_user;
    LIST_ENTRY(presence) of_all;
};

/* Starts as zeros. */
struct users {
    struct user *table; /* Only those who are connected, follow or are followed. */
    LIST_HEAD(, presence) present;
};

/* False without memory, as is users_apply. */
bool users_connect(struct users *users, const char *id, struct presence *presence);
void users_disconnect(struct users *users, struct presence *presence);

/* Carries out the event, and tells `line` to those it concerns. */
bool users_apply(struct users *users, const struct activity *activity, const char *line,
                 size_t size);

/* Once all have disconnected. */
void users_clear(struct users *users);

#endif
