/* Listing, replaying and purging dead letters, on the caller's thread. */
#include "channel/origin.h"
#include "core/compression.h"
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/receive/dead_letter_index.h"
#include "endpoints/receive/dead_letter_queue.h"
#include "endpoints/receive/id_set.h"
#include "endpoints/receive/queue_scan.h"
#include "endpoints/receive/replay.h"
#include "endpoints/receive/retry.h"
#include "endpoints/receive/send_batch.h"
#include "endpoints/receive/x_death.h"
#include "endpoints/send/delay_ladder.h"
#include "exchange/queue.h"

#include <inttypes.h>
#include <warren/dead_letters.h>

enum { REPLAY_BATCH_SIZE = 128, REPLAY_BATCH_BYTES = 16 << 20, MISSING_IDS_SIZE = 256 };

struct action {
    enum { LIST, REPLAY, PURGE } kind;
    warren_dead_letter_callback *visit;
    warren_dead_letter_options options;
    const char *queue; /* That holds the dead letters. */
    struct replay replay;
    struct id_set ids;
    size_t inflate_limit; /* 0 if no callback is to see inflated bodies. */
    uint64_t wanted;      /* What is left of `options.count`. */
    bool is_stopped;      /* By `visit`. */
    uint64_t removed;
    struct refusals kept; /* Dead letters that cannot be replayed. */
};

static const char *header_or_empty(const warren_message *message, const char *name) {
    const char *text = warren_message_header(message, name);
    return text ? text : "";
}

struct letter {
    warren_dead_letter shown;
    bool is_brokers; /* The broker made it, and its x-death header says how. */
};

static bool is_route(struct route route) {
    return strlen(route.exchange) <= WARREN_NAME_MAX && strlen(route.key) <= WARREN_NAME_MAX;
}

static struct letter letter_of(const struct action *action, warren_message *message,
                               struct route route, const char *id) {
    struct letter letter = {{
        .message = message,
        .queue = header_or_empty(message, HEADER_DEAD_QUEUE),
        .reason = header_or_empty(message, HEADER_DEAD_REASON),
        .attempts = attempts_before(message),
        .id = id,
    }};
    warren_message_header_integer(message, HEADER_DEAD_AT, &letter.shown.time_ms);
    struct death death;
    letter.is_brokers =
        (action->options.foreign || !*letter.shown.reason) &&
        x_death_find(message, action->replay.node->settings.space, action->queue, &death) &&
        is_route(death.route);
    if (letter.is_brokers) {
        route = origin_read(&(struct arrival){death.route, message});
        letter.shown.queue = death.queue;
        letter.shown.reason = death.reason;
        letter.shown.attempts = death.count;
        letter.shown.time_ms = death.time_ms;
    }
    letter.shown.topic = route.key;
    letter.shown.exchange = route.exchange;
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
    if ((options->ids && !has_wanted_id(action, letter)) || !action->wanted)
        return false;
    warren_dead_letter shown = *letter;
    shown.exchange = delay_original_exchange(letter->exchange, letter->message);
    warren_message_ref(shown.message);
    /* One that cannot be inflated, which may be why it is here, is shown as it came. */
    if (action->inflate_limit)
        message_inflate(&shown.message, action->inflate_limit, NULL);
    const bool is_chosen = !options->filter || options->filter(&shown, options->state);
    action->wanted -= is_chosen;
    if (is_chosen && action->kind == LIST)
        action->is_stopped = !action->visit(&shown, options->state);
    warren_message_release(shown.message);
    return is_chosen && action->kind != LIST;
}

/* Returns a new, sealed message, or NULL for a letter that must stay. */
static warren_message *copy_for_replay(struct action *action, const struct letter *letter,
                                       struct route *route) {
    warren_error error;
    warren_message *copy =
        replay_copy(&action->replay, &letter->shown, letter->is_brokers, route, &error);
    if (!copy && action->kept.count++ == 0)
        action->kept.first = error;
    return copy;
}

/* ---- A classic queue, which takes its messages back in their places ---- */

static bool apply_to_page(struct action *action, struct scanned_message *page, size_t count,
                          warren_error *error) {
    for (struct scanned_message *scanned = page; count-- && wants_more(action); scanned++) {
        char id[DEAD_LETTER_ID_SIZE];
        if (!dead_letter_id(id, scanned->message, scanned->route))
            return error_no_memory(error);
        const struct letter letter = letter_of(action, scanned->message, scanned->route, id);
        if (!choose(action, &letter.shown))
            continue;
        scanned->is_removed = action->kind == PURGE;
        if (action->kind == REPLAY)
            scanned->copy = copy_for_replay(action, &letter, &scanned->target);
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
    struct queue_scan *scan = queue_scan_open(
        node, queue, action->options.foreign ? SCAN_BY_GET : SCAN_BY_CONSUMER, error);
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
    const struct route arrival = {"", indexed_letter_key(indexed)};
    const struct letter letter =
        letter_of(action, message, origin_read(&(struct arrival){arrival, message}),
                  indexed_letter_id(indexed));
    const bool is_chosen = choose(action, &letter.shown);
    struct route route;
    if (is_chosen && action->kind == PURGE)
        dead_letter_index_mark(index, indexed);
    warren_message *copy =
        is_chosen && action->kind == REPLAY ? copy_for_replay(action, &letter, &route) : NULL;
    if (copy) {
        struct batched_send *send = &batch->sends[batch->count];
        *send = (struct batched_send){.message = copy};
        text_format(send->exchange, sizeof send->exchange, "%s", route.exchange);
        text_format(send->key, sizeof send->key, "%s", route.key);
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

/* Read in place, each letter would count a delivery, and a policy can set the limit as low as 0. */
static bool explain_denial(const warren_node *node, const warren_error *denial,
                           warren_error *error) {
    const char *space = node->settings.space;
    return error_set(error, WARREN_DENIED,
                     "reading a quorum queue counts towards its delivery limit, so Warren replaces "
                     "each letter by a copy; grant write on the queue and amq.default, and all "
                     "permissions on \"%s.lock.*\" and \"%s.replay.*\" (%s)",
                     space, space, denial->message);
}

/* A list needs no lock while it shows the letters, so `visit` may be slow, or may purge one. */
static bool apply_to_quorum(struct action *action, warren_node *node, const char queue[NAME_SIZE],
                            warren_error *error) {
    warren_error problem = {0};
    struct dead_letter_index *index =
        dead_letter_index_open(node, queue, action->options.foreign, &problem);
    if (!index)
        return action->options.foreign && problem.kind == WARREN_DENIED
                   ? explain_denial(node, &problem, error)
                   : error_copy(error, &problem);
    bool is_ok = (action->kind != LIST || dead_letter_index_unlock(index, error)) &&
                 apply_to_index(action, node, index, error);
    /* Even after a failure, what was replayed must go. */
    is_ok = dead_letter_index_remove_all(index, &action->removed, is_ok ? error : NULL) && is_ok;
    is_ok = is_ok && dead_letter_index_unlock(index, error);
    dead_letter_index_close(index);
    return is_ok;
}

/* ---- The whole action ---- */

static bool apply_to_queue(struct action *action, warren_node *node, const char queue[NAME_SIZE],
                           warren_error *error) {
    const warren_dead_letter_options *options = &action->options;
    if (options->ids && !action->ids.count)
        return true;
    if (action->kind == PURGE && !options->count && !options->filter && !options->ids)
        return queue_purge(node, queue, &action->removed, error);
    bool is_classic = false;
    if (!dead_letter_queue_check(node, queue, options->foreign, &is_classic, error))
        return false;
    /* What is safe on a quorum queue is safe on any other that outlasts its consumer. */
    return is_classic ? apply_to_classic(action, node, queue, error)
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
        !queue_declaration(&dead, node,
                           action->options.foreign ? WARREN_FOREIGN_QUEUE : WARREN_DEAD_QUEUE, name,
                           error) ||
        (action->options.ids && !id_set_init(&action->ids, action->options.ids, error)))
        return false;
    action->queue = dead.queue;
    action->replay.node = node;
    if ((action->visit || action->options.filter) && node->settings.inflates)
        action->inflate_limit = node->settings.max_body_size;
    action->wanted = action->options.count ? action->options.count : UINT64_MAX;
    bool has_letters = true;
    warren_queue_stats stats;
    node_ref(node); /* A callback or another thread may close it. */
    const bool is_done =
        (action->options.foreign ? queue_count(node, dead.queue, &stats, error)
                                 : dead_letter_queue_find(node, name, &has_letters, error)) &&
        (!has_letters || apply_to_queue(action, node, dead.queue, error)) &&
        check_outcome(action, name, error);
    replay_finish(&action->replay);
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
