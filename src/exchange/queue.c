/* A queue's name and settings, and the handle that holds them. Any thread. */
#include "exchange/queue.h"

#include "core/container.h"
#include "core/error.h"
#include "exchange/names.h"

#include <inttypes.h>
#include <string.h>

/* A stream drops whole segments, so they are kept to a small part of its size. */
enum { SEGMENTS_PER_STREAM = 8, LEAST_SEGMENT = 4096, MOST_SEGMENT = 500000000 };

/* By default RabbitMQ 4 drops a message after 20 deliveries. 3.10 has no value for "no limit". */
enum { QUORUM_DELIVERY_LIMIT = INT32_MAX };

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
        return name_format(declaration->queue, what, error, NAME_OF_DEAD_QUEUE, space, name);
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

static bool check_options(const warren_queue_options *options, warren_error *error) {
    if (options->retained &&
        (options->quorum || options->single_active_consumer || options->message_ttl_ms ||
         options->expires_ms || options->max_messages || options->refuse_when_full))
        return error_set(error, WARREN_INVALID,
                         "a retained queue takes only max_bytes and max_age_seconds");
    if (options->max_age_seconds && !options->retained)
        return error_set(error, WARREN_INVALID,
                         "max_age_seconds is for a retained queue; others take message_ttl_ms");
    if (options->refuse_when_full && !options->max_messages && !options->max_bytes)
        return error_set(error, WARREN_INVALID, "refuse_when_full needs max_messages or max_bytes");
    if ((options->message_ttl_ms | options->expires_ms | options->max_messages |
         options->max_bytes) > INT64_MAX)
        return error_set(error, WARREN_INVALID, "a queue's limit or time is negative");
    return options_known(options, error);
}

static uint64_t segment_size(const warren_queue_options *options) {
    const uint64_t part = options->max_bytes / SEGMENTS_PER_STREAM;
    if (!options->retained || !options->max_bytes || part > MOST_SEGMENT)
        return 0;
    return part < LEAST_SEGMENT ? LEAST_SEGMENT : part;
}

/* Returns a new object, or NULL if out of memory. */
static json_t *arguments_for(const warren_queue_options *options) {
    char age[sizeof "18446744073709551615s"];
    text_format(age, sizeof age, "%" PRIu64 "s", options->max_age_seconds);
    const char *type = options->quorum ? "quorum" : NULL;
    json_t *arguments =
        json_pack("{s:s*, s:s*, s:s*, s:o*}", "x-queue-type", options->retained ? "stream" : type,
                  "x-overflow", options->refuse_when_full ? "reject-publish" : NULL, "x-max-age",
                  options->max_age_seconds ? age : NULL, "x-single-active-consumer",
                  options->single_active_consumer ? json_true() : NULL);
    const struct {
        const char *name;
        uint64_t value;
    } numbers[] = {
        {"x-message-ttl", options->message_ttl_ms},
        {"x-expires", options->expires_ms},
        {"x-max-length", options->max_messages},
        {"x-max-length-bytes", options->max_bytes},
        {"x-stream-max-segment-size-bytes", segment_size(options)},
        {"x-delivery-limit", options->quorum ? QUORUM_DELIVERY_LIMIT : 0},
    };
    for (size_t i = 0; i < LENGTH_OF(numbers); i++) {
        if (numbers[i].value && json_object_set_new(arguments, numbers[i].name,
                                                    json_integer((json_int_t)numbers[i].value))) {
            json_decref(arguments);
            return NULL;
        }
    }
    return arguments;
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
    struct command declaration;
    if (!handle_given(node, "node", error) || !check_options(options, error) ||
        !queue_declaration(&declaration, node, kind, name, error))
        return NULL;
    declaration.passive |= options->existing;
    declaration.arguments = arguments_for(options);
    warren_queue *queue = declaration.arguments ? malloc(sizeof *queue) : NULL;
    if (!queue) {
        json_decref(declaration.arguments);
        error_no_memory(error);
        return NULL;
    }
    *queue = (warren_queue){
        .kind = kind,
        .is_quorum = options->quorum,
        .is_retained = options->retained,
        .delivers_to_all = !declaration.passive && !options->single_active_consumer,
        .declaration = declaration,
    };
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
