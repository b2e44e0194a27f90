/* The copy that replays a dead letter, and its route. One thread, not the I/O thread, owns it. */
#ifndef ENDPOINTS_RECEIVE_REPLAY_H
#define ENDPOINTS_RECEIVE_REPLAY_H

#include "channel/node.h"

#include <warren/dead_letters.h>

/* Fill in `node`, and zero the rest. */
struct replay {
    warren_node *node;
    json_t *queues;    /* For names that it has looked up: whether there is such a queue. */
    json_t *exchanges; /* For each queue that has needed one: its temporary exchange. */
};

/* Returns a new, sealed message to publish by `route`, or NULL for a letter that must stay.
 * `by_broker` says that the broker made the dead letter. The route is borrowed from the letter and
 * from `replay`. */
warren_message *replay_copy(struct replay *replay, const warren_dead_letter *letter, bool by_broker,
                            struct route *route, warren_error *error);

void replay_finish(struct replay *replay);

#endif
