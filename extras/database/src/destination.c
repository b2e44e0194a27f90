/* Opens a sender for a row's kind and destination, and sends the row on it. */
#include "destination.h"

#include "clock.h"
#include "errors.h"
#include "sql.h"

#include <stdlib.h>
#include <warren/warren.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

enum { MOST_DESTINATIONS = 256, KEY_SIZE = 3 * (WARREN_NAME_MAX + 1) };

struct destination {
    warren_exchange *exchange; /* Each of these four may be NULL. */
    warren_queue *queue;       /* That its messages go straight to. */
    warren_publisher *publisher;
    warren_rpc_client *client;
    warren_error *failure; /* Why it could not be opened, or NULL. */
    bool creates_queue;
    enum { NOT_ASKED, QUEUE_IS_MISSING, QUEUE_MAY_BE_THERE } finding; /* In this batch. */
    UT_hash_handle hh;
    char key[];
};

struct row_kind {
    const char *name;
    enum outbox_column place; /* The column that names the exchange, queue or service. */
    bool (*open)(struct destination *destination, warren_process *process,
                 const struct outbox_row *row, warren_error *error);
    /* Takes `message`. */
    warren_future *(*send)(const struct destination *destination, const struct outbox_row *row,
                           warren_message *message, warren_error *error);
};

const warren_dialect *destination_find_dialect(const char *name) {
    const warren_dialect *const dialects[] = {warren_plain_dialect(), warren_celery_dialect(),
                                              warren_nameko_dialect(), warren_nest_dialect()};
    for (size_t i = 0; name && i < LENGTH_OF(dialects); i++)
        if (strcmp(name, dialects[i]->name) == 0)
            return dialects[i];
    return NULL;
}

/* ---- Opening ---- */

static bool open_exchange(struct destination *destination, const warren_process *process,
                          const struct outbox_row *row, warren_error *error) {
    const char *name = row->text[COLUMN_DESTINATION];
    return !name || (destination->exchange = warren_exchange_open(
                         warren_process_node(process), WARREN_FOREIGN_EXCHANGE, name, error));
}

static warren_publisher_options options_for(const struct destination *destination) {
    return (warren_publisher_options){.exchange = destination->exchange,
                                      .queue = destination->queue,
                                      .persistent = true,
                                      .isolate_refusals = true};
}

static bool open_publisher(struct destination *destination, warren_process *process,
                           warren_error *error) {
    const warren_publisher_options options = options_for(destination);
    destination->publisher = warren_publisher_open(process, NULL, &options, error);
    return destination->publisher != NULL;
}

static bool open_for_topics(struct destination *destination, warren_process *process,
                            const struct outbox_row *row, warren_error *error) {
    return open_exchange(destination, process, row, error) &&
           open_publisher(destination, process, error);
}

static bool open_for_events(struct destination *destination, warren_process *process,
                            const struct outbox_row *row, warren_error *error) {
    if (!open_exchange(destination, process, row, error))
        return false;
    destination->publisher = warren_event_publisher_open(
        process,
        &(warren_event_publisher_options){.origin = "", .publisher = options_for(destination)},
        error);
    return destination->publisher != NULL;
}

static bool open_for_queue(struct destination *destination, warren_process *process,
                           const struct outbox_row *row, warren_error *error) {
    const bool is_foreign = strcmp(row->text[COLUMN_KIND], KIND_FOREIGN_QUEUE) == 0;
    destination->creates_queue = !is_foreign;
    destination->queue = warren_queue_open(
        warren_process_node(process), is_foreign ? WARREN_FOREIGN_QUEUE : WARREN_PLAIN_QUEUE,
        row->text[COLUMN_TOPIC], &(warren_queue_options){.existing = true, .create = !is_foreign},
        error);
    return destination->queue && open_publisher(destination, process, error);
}

static bool open_for_service(struct destination *destination, warren_process *process,
                             const struct outbox_row *row, warren_error *error) {
    const char *name = row->text[COLUMN_DIALECT];
    const warren_dialect *dialect = destination_find_dialect(name);
    if (name && !dialect)
        return fail(error, INVALID_ARGUMENT,
                    "the dialect \"%s\" is none of plain, celery, nameko and nest", name);
    if (!row->text[COLUMN_DESTINATION])
        return fail(error, INVALID_ARGUMENT,
                    "a request needs its service in the column destination");
    /* Nameko's requests go through an exchange. */
    if (dialect != warren_nameko_dialect())
        destination->queue = warren_queue_open(
            warren_process_node(process), dialect ? WARREN_FOREIGN_QUEUE : WARREN_SERVICE_QUEUE,
            row->text[COLUMN_DESTINATION], &(warren_queue_options){.existing = true}, NULL);
    destination->client =
        warren_rpc_client_open(process, row->text[COLUMN_DESTINATION],
                               &(warren_rpc_client_options){.dialect = dialect}, error);
    return destination->client != NULL;
}

/* ---- Sending ---- */

/* A row whose time has come needs no way through the delay queues. */
static warren_publish_options publish_options_for(const struct outbox_row *row) {
    const bool is_due = !row->deliver_at_ms || row->deliver_at_ms <= epoch_ms();
    return (warren_publish_options){.never_wait = true,
                                    .deliver_at_ms = is_due ? 0 : row->deliver_at_ms};
}

static warren_future *publish(const struct destination *destination, const struct outbox_row *row,
                              warren_message *message, warren_error *error) {
    const warren_publish_options options = publish_options_for(row);
    return warren_publish_future(destination->publisher,
                                 destination->queue ? NULL : row->text[COLUMN_TOPIC], message,
                                 &options, error);
}

static warren_future *emit(const struct destination *destination, const struct outbox_row *row,
                           warren_message *message, warren_error *error) {
    const warren_emit_options options = {
        .sub_type = row->text[COLUMN_SUB_TYPE],
        .origin = row->text[COLUMN_ORIGIN],
        .origin_type = row->text[COLUMN_ORIGIN_TYPE],
        .publish = publish_options_for(row),
    };
    return warren_emit_future(destination->publisher, row->text[COLUMN_TOPIC], message, &options,
                              error);
}

static warren_future *call(const struct destination *destination, const struct outbox_row *row,
                           warren_message *message, warren_error *error) {
    const char *operation = row->text[COLUMN_TOPIC];
    if (row->deliver_at_ms) {
        warren_message_release(message);
        fail(error, INVALID_ARGUMENT, "a request cannot have a deliver_at");
        return NULL;
    }
    return warren_call_future(destination->client, operation && *operation ? operation : NULL,
                              message, &(warren_call_options){.one_way = true}, error);
}

static const struct row_kind *find_kind(const char *name, warren_error *error) {
    static const struct row_kind kinds[] = {
        {KIND_PUBLISH, COLUMN_DESTINATION, open_for_topics, publish},
        {KIND_EMIT, COLUMN_DESTINATION, open_for_events, emit},
        {KIND_SEND, COLUMN_DESTINATION, open_for_service, call},
        {KIND_QUEUE, COLUMN_TOPIC, open_for_queue, publish},
        {KIND_FOREIGN_QUEUE, COLUMN_TOPIC, open_for_queue, publish},
    };
    for (size_t i = 0; name && i < LENGTH_OF(kinds); i++)
        if (strcmp(name, kinds[i].name) == 0)
            return &kinds[i];
    fail(error, INVALID_ARGUMENT,
         "the kind \"%s\" is none of publish, emit, send, queue and foreign_queue",
         name ? name : "");
    return NULL;
}

/* ---- The table ---- */

static void destination_free(struct destination *destination, bool closes_senders) {
    if (closes_senders) {
        warren_publisher_close(destination->publisher);
        warren_rpc_client_close(destination->client);
    }
    warren_queue_close(destination->queue);
    warren_exchange_close(destination->exchange);
    free(destination->failure);
    free(destination);
}

static void forget(struct destinations *destinations, struct destination *destination,
                   bool closes_senders) {
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see HASH_DELETE change the head. */
    HASH_DELETE(hh, destinations->by_key, destination);
    destination_free(destination, closes_senders);
}

/* A failure is kept for the batch, so that many rows to one bad place ask the broker once. */
static struct destination *add(struct destinations *destinations, const struct row_kind *kind,
                               const struct outbox_row *row, const char *key, size_t key_size) {
    struct destination *destination = calloc(1, sizeof *destination + key_size);
    warren_error *failure = calloc(1, sizeof *failure);
    if (destination && failure)
        HASH_ADD_KEYPTR(hh, destinations->by_key, memcpy(destination->key, key, key_size), key_size,
                        destination);
    if (!destination || !destination->hh.tbl) {
        free(destination);
        free(failure);
        return NULL;
    }
    if (kind->open(destination, destinations->process, row, failure))
        free(failure);
    else
        destination->failure = failure;
    return destination;
}

/* A column that is NULL differs from an empty one: "" is the default exchange. */
static size_t make_key(char key[KEY_SIZE], const struct row_kind *kind,
                       const struct outbox_row *row) {
    const char *place = row->text[kind->place];
    const char *dialect = row->text[COLUMN_DIALECT];
    char *end = stpcpy(key, kind->name) + 1;
    end = stpcpy(end, dialect ? dialect : "") + 1;
    return (size_t)((place ? stpcpy(end, place) + 1 : end) - key);
}

/* A relay with the wrong space would publish to exchanges that nobody listens to. */
static bool check_space(const struct destinations *destinations, const struct outbox_row *row,
                        warren_error *error) {
    const char *own = warren_node_space(warren_process_node(destinations->process));
    const char *space = row->text[COLUMN_SPACE];
    return !space || strcmp(space, own) == 0 ||
           fail(error, CONFLICT, "the row is for the space \"%s\", and the relay is in \"%s\"",
                space, own);
}

warren_future *destination_send(struct destinations *destinations, struct outbox_row *row,
                                warren_error *error) {
    const struct row_kind *kind =
        warren_message_check(row->message, error) && check_space(destinations, row, error)
            ? find_kind(row->text[COLUMN_KIND], error)
            : NULL;
    if (!kind)
        return NULL;
    char key[KEY_SIZE];
    const size_t key_size = make_key(key, kind, row);
    struct destination *destination = NULL;
    HASH_FIND(hh, destinations->by_key, key, key_size, destination);
    if (!destination && !(destination = add(destinations, kind, row, key, key_size))) {
        fail_no_memory(error);
        return NULL;
    }
    if (destination->failure) {
        fail_with(error, destination->failure);
        return NULL;
    }
    warren_message *message = row->message;
    row->message = NULL;
    row->destination = destination;
    return kind->send(destination, row, message, error);
}

/* RabbitMQ also answers 404 for a queue whose cluster node is down, but in other words. */
static bool is_unavailable(const warren_error *failure) {
    return strstr(failure->message, "NOT_FOUND - ") && !strstr(failure->message, "NOT_FOUND - no ");
}

/* The broker returns a message for such a queue as it does one for no queue. A queue that was
 * deleted or has expired is declared again. */
static bool queue_may_be_there(struct destination *destination) {
    warren_error failure = {0};
    if (destination->finding == NOT_ASKED) {
        const bool exists =
            destination->creates_queue
                ? warren_queue_declare(destination->queue, &failure)
                : warren_queue_get_stats(destination->queue, &(warren_queue_stats){0}, &failure);
        destination->finding =
            exists || failure.retryable || failure.kind == WARREN_CLOSED || is_unavailable(&failure)
                ? QUEUE_MAY_BE_THERE
                : QUEUE_IS_MISSING;
    }
    return destination->finding == QUEUE_MAY_BE_THERE;
}

bool destination_failure_lasts(const struct destinations *destinations,
                               const struct outbox_row *row, const warren_error *failure) {
    struct destination *destination = row->destination;
    switch (failure->kind) {
    case WARREN_CLOSED:
    case WARREN_CANCELLED:
        return false;
    case WARREN_DENIED: /* A refused login is the node's trouble, and not the row's. */
        return warren_node_get_state(warren_process_node(destinations->process), NULL) !=
               WARREN_NODE_DISCONNECTED;
    case WARREN_NOT_FOUND:
        return !is_unavailable(failure) &&
               !(destination && destination->queue && queue_may_be_there(destination));
    default:
        return !failure->retryable;
    }
}

void destinations_trim(struct destinations *destinations) {
    const bool is_crowded = HASH_COUNT(destinations->by_key) > MOST_DESTINATIONS;
    struct destination *destination = NULL;
    struct destination *next = NULL;
    HASH_ITER(hh, destinations->by_key, destination, next) {
        destination->finding = NOT_ASKED;
        if (is_crowded || destination->failure)
            forget(destinations, destination, true);
    }
}

void destinations_clear(struct destinations *destinations, bool closes_senders) {
    struct destination *destination = NULL;
    struct destination *next = NULL;
    HASH_ITER(hh, destinations->by_key, destination, next) {
        forget(destinations, destination, closes_senders);
    }
}

void destinations_abandon(struct destinations *destinations) {
    for (struct destination *each = destinations->by_key; each; each = each->hh.next) {
        each->queue = NULL;
        each->exchange = NULL;
    }
    destinations_clear(destinations, false);
}
