/* How nodes reach each other past their control threads: one exclusive queue a node, bound by key
 * to the direct exchange SPACE.control. The I/O thread owns it.
 *
 * Nothing here is confirmed or sent again. The queue goes with its connection, so what is sent to a
 * node that is away is lost. */
#ifndef ENDPOINTS_SWITCHBOARD_H
#define ENDPOINTS_SWITCHBOARD_H

#include "channel/node.h"

struct switchboard;

/* Embedded in whoever listens. Zero it and fill in the first two. Lines may share a key. */
struct line {
    /* The arrival is borrowed, and its message may have a fault. This may hang up any line. */
    void (*heard)(struct line *line, const struct arrival *arrival);
    /* Optional, once, and perhaps from inside switchboard_listen: the broker has bound the key, or
     * has refused for now, which is logged and tried again. It must not hang up. */
    void (*connected)(struct line *line);
    struct jack *jack; /* NULL unless it listens. */
    bool is_connected;
    TAILQ_ENTRY(line) link;
};

/* Any thread, but not while another of the node's attachments is being made. The node's one, which
 * lasts as long as the node's memory. */
struct switchboard *switchboard_of(warren_node *node, warren_error *error);

/* Any thread. The command that declares SPACE.control. The second needs no switchboard. */
const struct command *switchboard_declaration(const struct switchboard *switchboard);
bool switchboard_describe_exchange(struct command *declaration, const warren_node *node,
                                   warren_error *error);

/* Any thread. Whether the broker has its queue, and the keys of the lines that are connected. */
bool switchboard_is_ready(const struct switchboard *switchboard);

/* From now until it hangs up, on this connection and later ones, `line` hears what is sent with
 * `key`, which is copied. */
bool switchboard_listen(struct switchboard *switchboard, struct line *line, const char *key,
                        warren_error *error);

/* Does nothing for a line that does not listen. */
void switchboard_hang_up(struct line *line);

/* Each of these takes `message` and seals it. While the switchboard is not ready, a bounded number
 * of messages wait; a node that closes while it is connected sends them first. */

/* To every line that listens on `key`, on any node. */
void switchboard_send(struct switchboard *switchboard, const char *key, warren_message *message);

/* To the reply_to of `request`, if it has a sound one, with its correlation_id. */
void switchboard_reply(struct switchboard *switchboard, const warren_message *request,
                       warren_message *message);

#endif
