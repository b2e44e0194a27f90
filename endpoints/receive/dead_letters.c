/* Listing, replaying and purging dead letters, on the caller's thread. */
#include "channel/origin.h"
#include "channel/queue_type.h"
#include "channel/reply_address.h"
#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/dialects/warren.h"
#include "endpoints/receive/dead_letter_index.h"
#include "endpoints/receive/id_set.h"
#include "endpoints/receive/message_copy.h"
#include "endpoints/receive/queue_scan.h"
#include "endpoints/receive/retry.h"
#include "endpoints/receive/send_batch.h"
#include "exchange/names.h"
#include "exchange/queue.h"
#include "exchange/sync_command.h"

#include <inttypes.h>
#include <warren/dead_letters.h>

enum { REPLAY_BATCH_SIZE = 128, REPLAY_BATCH_BYTES = 16 << 20, MISSING_IDS_SIZE = 256 };

struct action {
    enum { LIST, REPLAY, PURGE } kind;
    warren_dead_letter_callback *visit;
    warren_dead_letter_options options;
    char service_prefix[NAME_SIZE]; /* The prefix of the space's service queues. */
    struct id_set ids;
    uint64_t wanted; /* What is left of `options.count`. */
    bool is_stopped; /* By `visit`. */
    uint64_t removed;
    struct refusals kept; /* Dead letters that cannot be replayed. */
};

static const char *header_or_empty(const warren_message *message, const char *name) {
    const char *text = warren_message_header(message, name);
    return text ? text : "";
}

static warren_dead_letter letter_of(warren_message *message, struct route route, const char *id) {
    warren_dead_letter letter = {
        .message = message,
        .topic = route.key,
        .queue = header_or_empty(message, HEADER_DEAD_QUEUE),
        .reason = header_or_empty(message, HEADER_DEAD_REASON),
        .attempts = attempts_before(message),
        .id = id,
    };
    warren_message_header_integer(message, HEADER_DEAD_AT, &letter.time_ms);
    return letter;
}

/* ---- Choosing dead letters ---- */

/* It goes on past `count` to find the remaining ids, because a wrong one is an error. */
static bool wants_more(const struct action *action) {
    return !action->is_stopped && (action->wanted || action->ids.missing);
}

static bool has_wanted_id(struct action *action, const warren_dead_letter *letter) {
    const bool has_own_id = id_set_match(&action->ids, letter->id);
    return id_set_match(&action->ids, warren_message_id(letter->message)) || has_own_id;
}

/* Returns whether to replay or purge the letter. A list shows it here instead. */
static bool choose(struct action *action, const warren_dead_letter *letter) {
    const warren_dead_letter_options *options = &action->options;
    if ((options->ids && !has_wanted_id(action, letter)) || !action->wanted ||
        (options->filter && !options->filter(letter, options->state)))
        return false;
    action->wanted--;
    if (action->kind == LIST)
        action->is_stopped = !action->visit(letter, options->state);
    return action->kind != LIST;
}

/* ---- The copy for a replay ---- */

/* No one sign is enough: a service may use a foreign queue, and a plain message may have a type and
 * a reply address. */
static bool is_request(const struct action *action, const warren_dead_letter *letter) {
    const warren_message *message = letter->message;
    return dialect_operation(message) && (text_starts_with(letter->queue, action->service_prefix) ||
                                          field_find(message->headers, HEADER_REPLY_BY) ||
                                          reply_address_is_direct(dialect_reply_to(message)));
}

/* The caller already has its failure, its address may be stale, and a worker would skip the request
 * because of its deadline. So remove both: the handler runs, and its reply is discarded. A signed
 * request cannot be changed like that. */
static bool remove_reply_address(warren_message *copy, warren_error *error) {
    int64_t reply_by = INT64_MAX;
    warren_message_header_integer(copy, HEADER_REPLY_BY, &reply_by);
    if (field_find(copy->headers, HEADER_SIGNATURE))
        return reply_by > clock_epoch_ms() ||
               error_set(error, WARREN_CONFLICT,
                         "a signed request is past its deadline, so no worker would run it");
    warren_message_remove_header(copy, HEADER_REPLY_BY);
    dialect_encode_reply_to(copy, NULL);
    return true;
}

static bool has_target(const warren_dead_letter *letter, warren_error *error) {
    return (*letter->queue && strlen(letter->queue) <= WARREN_NAME_MAX) ||
           error_set(error, WARREN_NOT_FOUND,
                     "the letter names no queue to go back to in its " HEADER_DEAD_QUEUE " header");
}

/* Returns a new, sealed message, or NULL for a letter that must stay. */
static warren_message *copy_for_replay(struct action *action, const warren_dead_letter *letter,
                                       struct route route) {
    warren_message *copy = copy_for_queue(letter->message, route);
    warren_message_set_header_integer(copy, HEADER_ATTEMPTS, 0);
    warren_error error;
    if (has_target(letter, &error) &&
        (!is_request(action, letter) || remove_reply_address(copy, &error)) &&
        (message_is_sound(copy) || error_no_memory(&error))) {
        message_seal(copy);
        return copy;
    }
    warren_message_release(copy);
    if (action->kept.count++ == 0)
        action->kept.first = error;
    return NULL;
}

/* ---- A classic queue, which takes its messages back in their places ---- */

static bool apply_to_page(struct action *action, struct scanned_message *page, size_t count,
                          warren_error *error) {
    for (struct scanned_message *scanned = page; count-- && wants_more(action); scanned++) {
        char id[DEAD_LETTER_ID_SIZE];
        if (!dead_letter_id(id, scanned->message, scanned->route))
            return error_no_memory(error);
        const warren_dead_letter letter = letter_of(scanned->message, scanned->route, id);
        if (!choose(action, &letter))
            continue;
        scanned->is_removed = action->kind == PURGE;
        if (action->kind == REPLAY) {
            scanned->copy = copy_for_replay(action, &letter, scanned->route);
            scanned->target = letter.queue;
        }
    }
    return true;
}

static uint64_t next_page_size(const struct action *action) {
    if (!wants_more(action))
        return 0;
    return action->options.filter || action->options.ids ? QUEUE_SCAN_PAGE_SIZE : action->wanted;
}

static bool apply_to_classic(struct action *action, warren_node *node, const char queue[NAME_SIZE],
                             warren_error *error) {
    struct queue_scan *scan = queue_scan_open(node, queue, error);
    if (!scan)
        return false;
    struct scanned_message *page = NULL;
    size_t count = 0;
    bool is_ok = true;
    do
        is_ok = apply_to_page(action, page, count, error) &&
                queue_scan_next_page(scan, next_page_size(action), &page, &count, error);
    while (is_ok && count);
    struct queue_scan_outcome outcome;
    is_ok = queue_scan_close(scan, &outcome, is_ok ? error : NULL) && is_ok;
    action->removed = outcome.removed;
    if (!action->kept.count)
        action->kept.first = outcome.refusal;
    action->kept.count += outcome.refused;
    return is_ok;
}

/* ---- A quorum queue, which is read whole before any letter is chosen ---- */

struct replay_batch {
    size_t count;
    size_t size; /* Of the bodies. */
    struct indexed_letter *letters[REPLAY_BATCH_SIZE];
    struct batched_send sends[REPLAY_BATCH_SIZE];
};

static void clear_batch(struct replay_batch *batch) {
    while (batch->count)
        warren_message_release(batch->sends[--batch->count].message);
    batch->size = 0;
}

/* The letters are usually at the head of the queue. Removing them there and then leaves few for an
 * interrupted replay to repeat. */
static bool send_batch(struct action *action, warren_node *node, struct dead_letter_index *index,
                       struct replay_batch *batch, warren_error *error) {
    const size_t count = batch->count;
    const bool is_sent = !count || send_batch_run(node, batch->sends, count, &action->kept, error);
    for (size_t i = 0; i < count; i++)
        if (batch->sends[i].is_confirmed)
            dead_letter_index_mark(index, batch->letters[i]);
    clear_batch(batch);
    return dead_letter_index_remove_near(index, count, &action->removed, is_sent ? error : NULL) &&
           is_sent;
}

static bool apply_to_letter(struct action *action, struct dead_letter_index *index,
                            struct indexed_letter *indexed, struct replay_batch *batch,
                            warren_error *error) {
    warren_message *message = dead_letter_index_read(index, indexed, error);
    if (!message)
        return false;
    const struct route route = origin_read(&(struct arrival){{"", ""}, message});
    const warren_dead_letter letter = letter_of(message, route, indexed_letter_id(indexed));
    const bool is_chosen = choose(action, &letter);
    if (is_chosen && action->kind == PURGE)
        dead_letter_index_mark(index, indexed);
    warren_message *copy =
        is_chosen && action->kind == REPLAY ? copy_for_replay(action, &letter, route) : NULL;
    if (copy) {
        struct batched_send *send = &batch->sends[batch->count];
        *send = (struct batched_send){.message = copy};
        text_format(send->queue, sizeof send->queue, "%s", letter.queue);
        batch->letters[batch->count++] = indexed;
        batch->size += copy->size;
    }
    warren_message_release(message);
    return true;
}

static bool apply_to_index(struct action *action, warren_node *node,
                           struct dead_letter_index *index, warren_error *error) {
    struct replay_batch *batch = calloc(1, sizeof *batch);
    if (!batch)
        return error_no_memory(error);
    bool is_ok = true;
    struct indexed_letter *letter = NULL;
    while (is_ok && wants_more(action) && (letter = dead_letter_index_next(index, letter))) {
        is_ok = apply_to_letter(action, index, letter, batch, error);
        if (is_ok && (batch->count == REPLAY_BATCH_SIZE || batch->size >= REPLAY_BATCH_BYTES))
            is_ok = send_batch(action, node, index, batch, error);
    }
    is_ok = is_ok && send_batch(action, node, index, batch, error);
    clear_batch(batch);
    free(batch);
    return is_ok;
}

/* A list needs no lock while it shows the letters, so `visit` may be slow, or may purge one. */
static bool apply_to_quorum(struct action *action, warren_node *node, const char queue[NAME_SIZE],
                            warren_error *error) {
    struct dead_letter_index *index = dead_letter_index_open(node, queue, error);
    if (!index)
        return false;
    bool is_ok = (action->kind != LIST || dead_letter_index_unlock(index, error)) &&
                 apply_to_index(action, node, index, error);
    /* Even after a failure, what was replayed must go. */
    is_ok = dead_letter_index_remove_all(index, &action->removed, is_ok ? error : NULL) && is_ok;
    is_ok = is_ok && dead_letter_index_unlock(index, error);
    dead_letter_index_close(index);
    return is_ok;
}

/* ---- The whole action ---- */

/* The dead-letter queue is declared with its first message. Until then, the name of an existing
 * queue or service is valid too. */
static bool find(warren_node *node, const char *name, bool *has_letters, warren_error *error) {
    static const warren_queue_kind kinds[] = {WARREN_DEAD_QUEUE, WARREN_PLAIN_QUEUE,
                                              WARREN_SERVICE_QUEUE};
    for (size_t i = 0; i < LENGTH_OF(kinds); i++) {
        struct command declaration;
        warren_queue_stats stats;
        warren_error problem;
        *has_letters = kinds[i] == WARREN_DEAD_QUEUE;
        if (queue_declaration(&declaration, node, kinds[i], name, &problem) &&
            queue_count(node, declaration.queue, &stats, &problem))
            return true;
        if (problem.kind != WARREN_NOT_FOUND)
            return error_copy(error, &problem);
    }
    return error_set(error, WARREN_NOT_FOUND,
                     "there are no dead letters, no queue and no service named \"%s\"", name);
}

struct broker_age {
    const warren_node *node;
    bool is_unsupported;
};

static void read_broker_age(void *argument) {
    struct broker_age *age = argument;
    age->is_unsupported = rabbitmq_is_unsupported(&age->node->connection.broker);
}

/* RabbitMQ 3.9 accepts the query as a consumer, which would then hold all the letters. */
static bool can_ask_type(warren_node *node) {
    struct broker_age age = {.node = node};
    loop_call(&node->loop, read_broker_age, &age);
    return !age.is_unsupported;
}

static bool apply_to_queue(struct action *action, warren_node *node, const char queue[NAME_SIZE],
                           warren_error *error) {
    const warren_dead_letter_options *options = &action->options;
    if (options->ids && !action->ids.count)
        return true;
    if (action->kind == PURGE && !options->count && !options->filter && !options->ids)
        return queue_purge(node, queue, &action->removed, error);
    const struct command query = queue_type_query(queue);
    struct answer answer;
    warren_error refusal = {0};
    if (can_ask_type(node) && !sync_command_run(node, &query, 1, &answer, &refusal) &&
        refusal.kind != WARREN_CONFLICT)
        return error_copy(error, &refusal);
    if (strstr(refusal.message, "prefetch count is not set"))
        return error_set(error, WARREN_CONFLICT,
                         "\"%s\" is a stream, and dead letters need a classic or quorum queue",
                         queue);
    /* What is safe on a quorum queue is safe on a queue of unknown type. */
    return queue_type_from_error(&refusal) == QUEUE_TYPE_CLASSIC
               ? apply_to_classic(action, node, queue, error)
               : apply_to_quorum(action, node, queue, error);
}

/* Reports what the action could not do, though it ran to its end. */
static bool check_outcome(const struct action *action, const char *name, warren_error *error) {
    const uint64_t kept = action->kept.count;
    if (kept) {
        error_copy(error, &action->kept.first);
        error_prefix(error, "%" PRIu64 " could not be replayed and %s in the dead letters", kept,
                     kept == 1 ? "stays" : "stay");
    }
    if (!action->ids.missing || action->is_stopped)
        return !kept;
    char ids[MISSING_IDS_SIZE];
    id_set_format_missing(&action->ids, ids, sizeof ids);
    return error_set(error, WARREN_NOT_FOUND, "no dead letter of \"%s\" has the id%s %s%s%s", name,
                     action->ids.missing == 1 ? "" : "s", ids, kept ? "; " : "",
                     kept && error ? error->message : "");
}

static bool run(struct action *action, warren_node *node, const char *name,
                const warren_dead_letter_options *options, warren_error *error) {
    if (options)
        action->options = *options;
    struct command dead;
    if (!handle_given(node, "node", error) || !options_known(&action->options, error) ||
        !queue_declaration(&dead, node, WARREN_DEAD_QUEUE, name, error) ||
        (action->options.ids && !id_set_init(&action->ids, action->options.ids, error)))
        return false;
    text_format(action->service_prefix, NAME_SIZE, NAME_OF_SERVICE_QUEUE, node->settings.space, "");
    action->wanted = action->options.count ? action->options.count : UINT64_MAX;
    bool has_letters = false;
    node_ref(node); /* A callback or another thread may close it. */
    const bool is_done = find(node, name, &has_letters, error) &&
                         (!has_letters || apply_to_queue(action, node, dead.queue, error)) &&
                         check_outcome(action, name, error);
    node_release(node);
    id_set_free(&action->ids);
    return is_done;
}

bool warren_dead_letters_list(warren_node *node, const char *name,
                              warren_dead_letter_callback *visit,
                              const warren_dead_letter_options *options, warren_error *error) {
    struct action action = {.kind = LIST, .visit = visit};
    return handle_given(node, "node", error) && callback_given(visit, error) &&
           run(&action, node, name, options, error);
}

bool warren_dead_letters_replay(warren_node *node, const char *name,
                                const warren_dead_letter_options *options, uint64_t *replayed,
                                warren_error *error) {
    struct action action = {.kind = REPLAY};
    const bool is_done = run(&action, node, name, options, error);
    if (replayed)
        *replayed = action.removed;
    return is_done;
}

bool warren_dead_letters_purge(warren_node *node, const char *name,
                               const warren_dead_letter_options *options, uint64_t *removed,
                               warren_error *error) {
    struct action action = {.kind = PURGE};
    const bool is_done = run(&action, node, name, options, error);
    if (removed)
        *removed = action.removed;
    return is_done;
}
