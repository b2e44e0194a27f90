/* A node's open servers, and its answer to whoever asks for its report. Any thread, under the
 * watch's lock; the I/O thread answers. */
#include "endpoints/watch/directory.h"

#include "core/error.h"
#include "endpoints/rpc_server.h"
#include "endpoints/watch/snapshot.h"

#include <string.h>

/* A question that is longer is not worth the I/O thread's time to parse. */
enum { MOST_QUESTION_BYTES = 4096 };

static bool serves(struct watch *watch, const char *service) {
    pthread_mutex_lock(&watch->lock);
    struct listing *listing = TAILQ_FIRST(&watch->listings);
    while (listing && service &&
           strcmp(CONTAINER_OF(listing, warren_rpc_server, listing)->requests.name, service) != 0)
        listing = TAILQ_NEXT(listing, link);
    pthread_mutex_unlock(&watch->lock);
    return listing != NULL;
}

static void answer(struct line *line, const struct arrival *arrival) {
    struct watch *watch = CONTAINER_OF(line, struct watch, line);
    warren_message *question = arrival->message;
    if (!message_check(question, MOST_QUESTION_BYTES, NULL))
        return;
    const json_t *service = json_object_get(warren_message_json(question, NULL), "service");
    if (serves(watch, json_string_value(service)))
        switchboard_reply(watch->switchboard, question,
                          warren_message_from_json(snapshot_take(watch)));
}

struct opening {
    struct watch *watch;
    struct switchboard *switchboard;
    warren_error *error;
    bool is_listening;
};

static void open_line(void *argument) {
    struct opening *opening = argument;
    struct watch *watch = opening->watch;
    watch->switchboard = opening->switchboard;
    watch->line.heard = answer;
    opening->is_listening = watch->line.jack || switchboard_listen(watch->switchboard, &watch->line,
                                                                   KEY_OF_REPORTS, opening->error);
}

bool directory_prepare(warren_rpc_server *server, warren_error *error) {
    warren_listener *listener = &server->requests.listener;
    warren_node *node = listener->node;
    if (!meter_open(&listener->meter, node, WARREN_SERVER, server->requests.name,
                    &server->interface, error))
        return false;
    struct opening opening = {watch_peek(node), switchboard_of(node, error), error};
    return opening.switchboard && node_call(node, open_line, &opening, error) &&
           opening.is_listening;
}

void directory_add(warren_rpc_server *server) {
    struct watch *watch = watch_peek(server->requests.listener.node);
    pthread_mutex_lock(&watch->lock);
    TAILQ_INSERT_TAIL(&watch->listings, &server->listing, link);
    server->listing.is_listed = true;
    pthread_mutex_unlock(&watch->lock);
}

void directory_remove(warren_rpc_server *server) {
    struct watch *watch = watch_peek(server->requests.listener.node);
    pthread_mutex_lock(&watch->lock);
    if (server->listing.is_listed)
        TAILQ_REMOVE(&watch->listings, &server->listing, link);
    server->listing.is_listed = false;
    pthread_mutex_unlock(&watch->lock);
}
