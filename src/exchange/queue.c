/* A queue's name and settings, and the handle that holds them. Any thread. */
#include "exchange/queue.h"

#include "core/container.h"
#include "core/error.h"
#include "core/hash.h"
#include "exchange/names.h"
#include "exchange/queue_options.h"

#include <inttypes.h>
#include <string.h>

/* A foreign queue's own name may leave no room for a prefix. */
bool queue_name_dead_letters(char whole[NAME_SIZE], const warren_node *node, const char *name,
                             const char *what, warren_error *error) {
    const char *space = node->settings.space;
    char shorter[sizeof "0123456789abcdef"];
    if (!text_format(whole, NAME_SIZE, NAME_OF_DEAD_QUEUE, space, name)) {
        text_format(shorter, sizeof shorter, "%016" PRIx64,
                    hash_bytes(HASH_OF_NOTHING, name, strlen(name)));
        name = shorter;
    }
    return name_format(whole, what, error, NAME_OF_DEAD_QUEUE, space, name);
}

bool queue_declaration(struct command *declaration, const warren_node *node, warren_queue_kind kind,
                       const char *name, warren_error *error) {
    static const char what[] = "queue name";
    const char *space = node->settings.space;
    *declaration = (struct command){
        .kind = COMMAND_DECLARE_QUEUE,
        .durable = true,
        .passive = kind == WARREN_PROCESS_QUEUE || kind == WARREN_FOREIGN_QUEUE,
    };
    if (!name_check(name, kind == WARREN_SERVICE_QUEUE ? "service name" : what, error))
        return false;
    switch (kind) {
    case WARREN_PLAIN_QUEUE:
    case WARREN_EVENT_QUEUE:
        return name_format(declaration->queue, what, error, NAME_OF_SHARED_QUEUE, space, name);
    case WARREN_SERVICE_QUEUE:
    case WARREN_PROCESS_QUEUE:
        return name_format(declaration->queue, what, error, NAME_OF_SERVICE_QUEUE, space, name);
    case WARREN_DEAD_QUEUE:
        return queue_name_dead_letters(declaration->queue, node, name, what, error);
    case WARREN_FOREIGN_QUEUE:
        return name_format(declaration->queue, what, error, "%s", name);
    }
    return error_set(error, WARREN_INVALID, "%d is not a kind of queue", (int)kind);
}

const char *queue_choose(struct command *declaration, const warren_node *node,
                         warren_queue_kind kind, const char *name, const warren_queue *handle,
                         warren_error *error) {
    if (!handle)
        return queue_declaration(declaration, node, kind, name, error) ? name : NULL;
    if (name && strcmp(name, handle->name) != 0) {
        error_set(error, WARREN_INVALID, "the name is \"%s\", but the queue's handle is for \"%s\"",
                  name, handle->name);
        return NULL;
    }
    *declaration = handle->declaration;
    return handle->name;
}

static void destroy(struct topology *topology) {
    warren_queue *queue = CONTAINER_OF(topology, warren_queue, topology);
    json_decref(queue->declaration.arguments);
    free(queue);
}

warren_queue *warren_queue_open(warren_node *node, warren_queue_kind kind, const char *name,
                                const warren_queue_options *options, warren_error *error) {
    static const warren_queue_options defaults;
    options = options ? options : &defaults;
    warren_queue *queue = handle_given(node, "node", error) ? allocate(sizeof *queue, error) : NULL;
    if (!queue)
        return NULL;
    *queue = (warren_queue){.kind = kind};
    if (!queue_declaration(&queue->declaration, node, kind, name, error) ||
        !queue_apply_options(queue, options, error)) {
        free(queue);
        return NULL;
    }
    text_format(queue->name, sizeof queue->name, "%s", name);
    return topology_open(&queue->topology, node, destroy, error) ? queue : NULL;
}

void warren_queue_close(warren_queue *queue) {
    if (queue)
        topology_close(&queue->topology);
}

const char *warren_queue_name(const warren_queue *queue) {
    return queue ? queue->declaration.queue : NULL;
}
