/* Listing, replaying and purging dead letters, on the caller's thread. */
#include "channel/reply_address.h"
#include "core/container.h"
#include "core/error.h"
#include "core/headers.h"
#include "endpoints/retry/copy.h"
#include "endpoints/retry/setback.h"
#include "endpoints/retry/sweep.h"
#include "exchange/names.h"
#include "exchange/queue.h"

#include <inttypes.h>
#include <warren/dead_letters.h>

struct job {
    /* Gives the verdict on one letter. False to stop. */
    bool (*judge)(struct job *job, struct swept *swept, const warren_dead_letter *letter);
    warren_dead_letter_callback *visit;
    warren_dead_letter_options options;
    char service_prefix[NAME_SIZE]; /* Of the queues of the space's services. */
    struct sweep_outcome outcome;
    uint64_t kept;       /* Letters that cannot be replayed, */
    warren_error reason; /* and why not the first. */
};

static const char *header_or_empty(const warren_message *message, const char *name) {
    const char *text = warren_message_header(message, name);
    return text ? text : "";
}

static warren_dead_letter letter_of(const struct swept *swept) {
    warren_dead_letter letter = {
        .message = swept->message,
        .topic = swept->route.key,
        .queue = header_or_empty(swept->message, HEADER_DEAD_QUEUE),
        .reason = header_or_empty(swept->message, HEADER_DEAD_REASON),
        .attempts = attempts_before(swept->message),
    };
    warren_message_header_integer(swept->message, HEADER_DEAD_AT, &letter.time_ms);
    return letter;
}

/* ---- Verdicts ---- */

static bool show(struct job *job, struct swept *swept, const warren_dead_letter *letter) {
    return job->visit(letter, job->options.state);
}

static bool drop(struct job *job, struct swept *swept, const warren_dead_letter *letter) {
    swept->is_removed = true;
    return true;
}

/* A service may have a foreign queue, and a plain message a type and an address of its own. */
static bool is_request(const struct job *job, const warren_dead_letter *letter) {
    const warren_message *message = letter->message;
    return message->properties[PROPERTY_TYPE] &&
           (text_starts_with(letter->queue, job->service_prefix) ||
            field_find(message->headers, HEADER_REPLY_BY) ||
            reply_address_is_direct(message_text(message, PROPERTY_REPLY_TO)));
}

/* A request's caller has had its failure, its address may be stale, and a worker would skip it for
 * its deadline. So it runs for nobody, unless a signature forbids that change. */
static bool forget_caller(warren_message *copy, warren_error *error) {
    int64_t reply_by = INT64_MAX;
    warren_message_header_integer(copy, HEADER_REPLY_BY, &reply_by);
    if (field_find(copy->headers, HEADER_SIGNATURE))
        return reply_by > clock_epoch_ms() ||
               error_set(error, WARREN_CONFLICT,
                         "a signed request is past its deadline, so no worker would run it");
    warren_message_remove_header(copy, HEADER_REPLY_BY);
    message_set_text(copy, PROPERTY_REPLY_TO, NULL);
    return true;
}

static bool has_target(const warren_dead_letter *letter, warren_error *error) {
    return (*letter->queue && strlen(letter->queue) <= WARREN_NAME_MAX) ||
           error_set(error, WARREN_NOT_FOUND,
                     "the letter names no queue to go back to in its " HEADER_DEAD_QUEUE " header");
}

static bool send_back(struct job *job, struct swept *swept, const warren_dead_letter *letter) {
    warren_message *copy = copy_for_queue(swept->message, swept->route);
    warren_message_set_header_integer(copy, HEADER_ATTEMPTS, 0);
    warren_error error;
    if (has_target(letter, &error) && (!is_request(job, letter) || forget_caller(copy, &error)) &&
        (message_is_sound(copy) || error_no_memory(&error))) {
        message_seal(copy);
        swept->copy = copy;
        swept->target = letter->queue;
        return true;
    }
    warren_message_release(copy);
    if (job->kept++ == 0)
        job->reason = error;
    return true;
}

/* ---- Going through them ---- */

/* Returns how many are still wanted. */
static uint64_t judge_page(struct job *job, struct swept *page, size_t count, uint64_t wanted) {
    for (size_t i = 0; i < count && wanted; i++) {
        const warren_dead_letter letter = letter_of(&page[i]);
        if (!job->options.filter || job->options.filter(&letter, job->options.state))
            wanted = job->judge(job, &page[i], &letter) ? wanted - 1 : 0;
    }
    return wanted;
}

static bool sweep_through(struct job *job, warren_node *node, const char queue[NAME_SIZE],
                          warren_error *error) {
    struct sweep *sweep = sweep_open(node, queue, error);
    if (!sweep)
        return false;
    uint64_t wanted = job->options.count ? job->options.count : UINT64_MAX;
    struct swept *page = NULL;
    size_t count = 0;
    bool is_well = true;
    do {
        wanted = judge_page(job, page, count, wanted);
        const uint64_t most = wanted && job->options.filter ? SWEEP_PAGE_SIZE : wanted;
        is_well = sweep_turn(sweep, most, &page, &count, error);
    } while (count);
    return sweep_close(sweep, &job->outcome, is_well ? error : NULL) && is_well;
}

/* The dead letters' queue is made for the first of them. Until then a name is right if it is that
 * of a queue or a service. */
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

static bool run(struct job *job, warren_node *node, const char *name,
                const warren_dead_letter_options *options, warren_error *error) {
    if (options)
        job->options = *options;
    struct command dead;
    if (!handle_given(node, "node", error) || !options_known(&job->options, error) ||
        !queue_declaration(&dead, node, WARREN_DEAD_QUEUE, name, error))
        return false;
    text_format(job->service_prefix, NAME_SIZE, NAME_OF_SERVICE_QUEUE, node->settings.space, "");
    const bool drops_all = job->judge == drop && !job->options.count && !job->options.filter;
    bool has_letters = false;
    node_ref(node); /* A callback or another thread may close it. */
    const bool is_done =
        find(node, name, &has_letters, error) &&
        (!has_letters || (drops_all ? queue_purge(node, dead.queue, &job->outcome.removed, error)
                                    : sweep_through(job, node, dead.queue, error)));
    node_release(node);
    return is_done;
}

bool warren_dead_letters_list(warren_node *node, const char *name,
                              warren_dead_letter_callback *visit,
                              const warren_dead_letter_options *options, warren_error *error) {
    struct job job = {.judge = show, .visit = visit};
    return handle_given(node, "node", error) && callback_given(visit, error) &&
           run(&job, node, name, options, error);
}

bool warren_dead_letters_replay(warren_node *node, const char *name,
                                const warren_dead_letter_options *options, uint64_t *replayed,
                                warren_error *error) {
    struct job job = {.judge = send_back};
    const bool is_done = run(&job, node, name, options, error);
    if (replayed)
        *replayed = job.outcome.removed;
    const uint64_t kept = job.kept + job.outcome.refused;
    if (!is_done || !kept)
        return is_done;
    error_copy(error, job.kept ? &job.reason : &job.outcome.refusal);
    return error_prefix(error, "%" PRIu64 " could not be replayed and %s in the dead letters", kept,
                        kept == 1 ? "stays" : "stay");
}

bool warren_dead_letters_purge(warren_node *node, const char *name,
                               const warren_dead_letter_options *options, uint64_t *removed,
                               warren_error *error) {
    struct job job = {.judge = drop};
    const bool is_done = run(&job, node, name, options, error);
    if (removed)
        *removed = job.outcome.removed;
    return is_done;
}
