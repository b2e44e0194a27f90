/* Listing, replaying and purging dead letters, on the caller's thread. */
#include "channel/reply_address.h"
#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/dialects/warren.h"
#include "endpoints/receive/message_copy.h"
#include "endpoints/receive/queue_scan.h"
#include "endpoints/receive/retry.h"
#include "exchange/names.h"
#include "exchange/queue.h"

#include <inttypes.h>
#include <warren/dead_letters.h>

struct action {
    /* Decides what happens to one dead letter. Returns false to stop. */
    bool (*apply)(struct action *action, struct scanned_message *scanned,
                  const warren_dead_letter *letter);
    warren_dead_letter_callback *visit;
    warren_dead_letter_options options;
    char service_prefix[NAME_SIZE]; /* The prefix of the space's service queues. */
    struct queue_scan_outcome outcome;
    uint64_t kept;       /* Dead letters that cannot be replayed. */
    warren_error reason; /* The error for the first of them. */
};

static const char *header_or_empty(const warren_message *message, const char *name) {
    const char *text = warren_message_header(message, name);
    return text ? text : "";
}

static warren_dead_letter letter_of(const struct scanned_message *scanned) {
    warren_dead_letter letter = {
        .message = scanned->message,
        .topic = scanned->route.key,
        .queue = header_or_empty(scanned->message, HEADER_DEAD_QUEUE),
        .reason = header_or_empty(scanned->message, HEADER_DEAD_REASON),
        .attempts = attempts_before(scanned->message),
    };
    warren_message_header_integer(scanned->message, HEADER_DEAD_AT, &letter.time_ms);
    return letter;
}

/* ---- What to do with one dead letter ---- */

static bool show(struct action *action, struct scanned_message *scanned,
                 const warren_dead_letter *letter) {
    return action->visit(letter, action->options.state);
}

static bool drop(struct action *action, struct scanned_message *scanned,
                 const warren_dead_letter *letter) {
    scanned->is_removed = true;
    return true;
}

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

static bool replay(struct action *action, struct scanned_message *scanned,
                   const warren_dead_letter *letter) {
    warren_message *copy = copy_for_queue(scanned->message, scanned->route);
    warren_message_set_header_integer(copy, HEADER_ATTEMPTS, 0);
    warren_error error;
    if (has_target(letter, &error) &&
        (!is_request(action, letter) || remove_reply_address(copy, &error)) &&
        (message_is_sound(copy) || error_no_memory(&error))) {
        message_seal(copy);
        scanned->copy = copy;
        scanned->target = letter->queue;
        return true;
    }
    warren_message_release(copy);
    if (action->kept++ == 0)
        action->reason = error;
    return true;
}

/* ---- Scanning the queue ---- */

/* Returns how many are still wanted. */
static uint64_t apply_to_page(struct action *action, struct scanned_message *page, size_t count,
                              uint64_t wanted) {
    for (size_t i = 0; i < count && wanted; i++) {
        const warren_dead_letter letter = letter_of(&page[i]);
        if (!action->options.filter || action->options.filter(&letter, action->options.state))
            wanted = action->apply(action, &page[i], &letter) ? wanted - 1 : 0;
    }
    return wanted;
}

static bool scan_queue(struct action *action, warren_node *node, const char queue[NAME_SIZE],
                       warren_error *error) {
    struct queue_scan *scan = queue_scan_open(node, queue, error);
    if (!scan)
        return false;
    uint64_t wanted = action->options.count ? action->options.count : UINT64_MAX;
    struct scanned_message *page = NULL;
    size_t count = 0;
    bool is_ok = true;
    do {
        wanted = apply_to_page(action, page, count, wanted);
        const uint64_t most = wanted && action->options.filter ? QUEUE_SCAN_PAGE_SIZE : wanted;
        is_ok = queue_scan_next_page(scan, most, &page, &count, error);
    } while (count);
    return queue_scan_close(scan, &action->outcome, is_ok ? error : NULL) && is_ok;
}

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

static bool run(struct action *action, warren_node *node, const char *name,
                const warren_dead_letter_options *options, warren_error *error) {
    if (options)
        action->options = *options;
    struct command dead;
    if (!handle_given(node, "node", error) || !options_known(&action->options, error) ||
        !queue_declaration(&dead, node, WARREN_DEAD_QUEUE, name, error))
        return false;
    text_format(action->service_prefix, NAME_SIZE, NAME_OF_SERVICE_QUEUE, node->settings.space, "");
    const bool drops_all =
        action->apply == drop && !action->options.count && !action->options.filter;
    bool has_letters = false;
    node_ref(node); /* A callback or another thread may close it. */
    const bool is_done =
        find(node, name, &has_letters, error) &&
        (!has_letters || (drops_all ? queue_purge(node, dead.queue, &action->outcome.removed, error)
                                    : scan_queue(action, node, dead.queue, error)));
    node_release(node);
    return is_done;
}

bool warren_dead_letters_list(warren_node *node, const char *name,
                              warren_dead_letter_callback *visit,
                              const warren_dead_letter_options *options, warren_error *error) {
    struct action action = {.apply = show, .visit = visit};
    return handle_given(node, "node", error) && callback_given(visit, error) &&
           run(&action, node, name, options, error);
}

bool warren_dead_letters_replay(warren_node *node, const char *name,
                                const warren_dead_letter_options *options, uint64_t *replayed,
                                warren_error *error) {
    struct action action = {.apply = replay};
    const bool is_done = run(&action, node, name, options, error);
    if (replayed)
        *replayed = action.outcome.removed;
    const uint64_t kept = action.kept + action.outcome.refused;
    if (!is_done || !kept)
        return is_done;
    error_copy(error, action.kept ? &action.reason : &action.outcome.refusal);
    return error_prefix(error, "%" PRIu64 " could not be replayed and %s in the dead letters", kept,
                        kept == 1 ? "stays" : "stay");
}

bool warren_dead_letters_purge(warren_node *node, const char *name,
                               const warren_dead_letter_options *options, uint64_t *removed,
                               warren_error *error) {
    struct action action = {.apply = drop};
    const bool is_done = run(&action, node, name, options, error);
    if (removed)
        *removed = action.outcome.removed;
    return is_done;
}
