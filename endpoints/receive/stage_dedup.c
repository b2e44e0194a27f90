/* Remembers the ids that a listener has handled, so that a second copy is not handled again. It
 * comes after the interceptors, which vouch for the id. Any thread, under the lock. */
#include "endpoints/receive/stage_dedup.h"

#include "core/container.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/limits.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/dialects/warren.h"
#include "endpoints/receive/listener.h"
#include "endpoints/receive/settlement.h"

enum { KEY_SIZE = 4 * NAME_SIZE };

struct entry {
    bool is_done;
    bool is_dead;                    /* See `released`, which may come before `settled`. */
    warren_message *answer;          /* To a request. */
    struct delivery_list duplicates; /* Came while it was being handled. They are deferred. */
    UT_hash_handle hh;
    TAILQ_ENTRY(entry) link; /* In `done` or `pending`. */
    char key[];
};

struct dedup {
    struct stage stage;
    pthread_mutex_t lock;
    struct entry *by_key;
    TAILQ_HEAD(, entry) pending; /* Each has a delivery, which keeps the listener alive. */
    TAILQ_HEAD(, entry) done;    /* Oldest first. */
    size_t done_count;
    size_t answer_bytes;
    size_t max_ids;
};

struct dedup_state {
    struct entry *entry; /* Set for the first copy, until its outcome. */
};

static void forget(struct dedup *dedup, struct entry *entry) {
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an entry is in the table. */
    HASH_DELETE(hh, dedup->by_key, entry);
    warren_message_release(entry->answer);
    free(entry);
}

static void forget_done(struct dedup *dedup, struct entry *entry) {
    TAILQ_REMOVE(&dedup->done, entry, link);
    dedup->done_count--;
    dedup->answer_bytes -= warren_message_size(entry->answer);
    forget(dedup, entry);
}

static void forget_oldest(struct dedup *dedup) {
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see TAILQ_REMOVE change the head. */
    forget_done(dedup, TAILQ_FIRST(&dedup->done));
}

/* A message that is sent on to another topic keeps its id, and one actor's id must not fetch
 * another's answer. A request's route is left out, since no signature covers it.
 * Returns the key's size, or 0 if it has none. */
static size_t key_of(const struct delivery *delivery, char key[KEY_SIZE]) {
    const struct request_hooks *requests = delivery->listener->type->requests;
    /* The database knows better which answers may be given again. */
    if (requests && requests->inbox_key(delivery, &(warren_inbox_key){0}))
        return 0;
    const char *const words[] = {
        requests ? requests->id_of(delivery) : warren_message_id(delivery->arrived),
        requests ? NULL : delivery->route.key,
        requests ? requests->operation_of(delivery) : dialect_operation(delivery->arrived),
        warren_conversation_actor(&delivery->conversation),
    };
    size_t size = 0;
    for (size_t i = 0; i < LENGTH_OF(words); i++) {
        const char *word = words[i] ? words[i] : "";
        if (strlen(word) >= KEY_SIZE - size)
            return 0;
        size = (size_t)(stpcpy(key + size, word) + 1 - key);
    }
    return *key ? size : 0;
}

/* Without memory the message is handled, and not remembered. */
static struct entry *remember(struct dedup *dedup, const char *key, size_t size) {
    struct entry *entry = calloc(1, sizeof *entry + size);
    if (!entry)
        return NULL;
    STAILQ_INIT(&entry->duplicates);
    HASH_ADD_KEYPTR(hh, dedup->by_key, memcpy(entry->key, key, size), size, entry);
    if (!HASH_WAS_ADDED(entry)) {
        free(entry);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&dedup->pending, entry, link);
    return entry;
}

static void settle_duplicate(struct delivery *duplicate, enum verdict verdict,
                             warren_message *answer) {
    if (answer)
        duplicate->listener->type->requests->answer(duplicate, message_clone(answer));
    else
        settle(duplicate, verdict);
}

static bool offer(struct stage *stage, struct delivery *delivery) {
    struct dedup *dedup = (struct dedup *)stage;
    struct dedup_state *state = stage_state(stage, delivery);
    char key[KEY_SIZE];
    const size_t size = key_of(delivery, key);
    if (!size)
        return true;
    struct entry *first = NULL;
    pthread_mutex_lock(&dedup->lock);
    HASH_FIND(hh, dedup->by_key, key, size, first);
    /* A replay can arrive before its original is released. */
    if (first && first->is_done && first->answer && is_failure(first->answer) &&
        is_retry_or_replay(delivery) && attempts_before(delivery->arrived) == 0) {
        forget_done(dedup, first);
        first = NULL;
    }
    const bool is_done = first && first->is_done;
    warren_message *answer = is_done ? warren_message_ref(first->answer) : NULL;
    /* `recall` may have run since it was claimed, and would have handed it back. */
    const bool missed_recall = first && !is_done && delivery_is_outdated(delivery);
    if (!first) {
        state->entry = remember(dedup, key, size);
    } else if (!is_done && !missed_recall) {
        delivery_defer(delivery);
        STAILQ_INSERT_TAIL(&first->duplicates, delivery, link);
    }
    pthread_mutex_unlock(&dedup->lock);
    if (is_done)
        settle_duplicate(delivery, VERDICT_ACK, answer);
    else if (missed_recall)
        settle(delivery, VERDICT_HAND_BACK);
    warren_message_release(answer);
    return !first;
}

/* A caller who tries again after a temporary failure wants another attempt. */
static bool is_lasting(warren_message *answer) {
    if (!is_failure(answer))
        return true;
    warren_error error;
    failure_to_error(answer, &error);
    return !error.retryable && error.code != CODE_CANCELLED;
}

static void answered(struct stage *stage, struct delivery *delivery, warren_message *answer) {
    const struct dedup_state *state = stage_state(stage, delivery);
    if (!state->entry || !is_lasting(answer))
        return;
    /* Nobody else reads this before the entry is done. */
    warren_message *kept = message_clone(answer);
    if (message_is_sound(kept))
        state->entry->answer = kept;
    else
        warren_message_release(kept);
}

static void settled(struct stage *stage, struct delivery *delivery, enum delivery_outcome outcome) {
    struct dedup *dedup = (struct dedup *)stage;
    struct entry *entry = ((struct dedup_state *)stage_state(stage, delivery))->entry;
    if (!entry)
        return;
    struct delivery_list duplicates = STAILQ_HEAD_INITIALIZER(duplicates);
    pthread_mutex_lock(&dedup->lock);
    const bool is_done = outcome == DELIVERY_HANDLED && !entry->is_dead &&
                         (entry->answer || !stage->listener->type->requests);
    warren_message *answer = is_done ? warren_message_ref(entry->answer) : NULL;
    STAILQ_CONCAT(&duplicates, &entry->duplicates);
    TAILQ_REMOVE(&dedup->pending, entry, link);
    entry->is_done = is_done;
    if (is_done) {
        TAILQ_INSERT_TAIL(&dedup->done, entry, link);
        dedup->done_count++;
        dedup->answer_bytes += warren_message_size(answer);
    } else {
        forget(dedup, entry);
    }
    while (dedup->done_count > dedup->max_ids || dedup->answer_bytes > LIMIT_REMEMBERED_BYTES)
        forget_oldest(dedup);
    pthread_mutex_unlock(&dedup->lock);
    for (struct delivery *duplicate = NULL; (duplicate = delivery_list_pop(&duplicates));)
        settle_duplicate(duplicate, is_done ? VERDICT_ACK : VERDICT_REQUEUE, answer);
    warren_message_release(answer);
}

/* A request whose failure was not delivered has become a dead letter after all. Its replay must
 * run, and not get that failure again. */
static void released(struct stage *stage, struct delivery *delivery, bool comes_again) {
    struct dedup *dedup = (struct dedup *)stage;
    const struct dedup_state *state = stage_state(stage, delivery);
    if (!delivery->is_carried_out || delivery->verdict != VERDICT_REJECT || !delivery->reply ||
        !state->entry)
        return;
    char key[KEY_SIZE];
    const size_t size = key_of(delivery, key);
    struct entry *entry = NULL;
    pthread_mutex_lock(&dedup->lock);
    HASH_FIND(hh, dedup->by_key, key, size, entry);
    if (entry && entry->is_done && is_failure(entry->answer))
        forget_done(dedup, entry);
    else if (entry && !entry->is_done && entry == state->entry)
        entry->is_dead = true;
    pthread_mutex_unlock(&dedup->lock);
}

/* Hands back the waiting duplicates, so that reconnects do not pile them up. */
static void recall(struct stage *stage) {
    struct dedup *dedup = (struct dedup *)stage;
    struct delivery_list duplicates = STAILQ_HEAD_INITIALIZER(duplicates);
    struct entry *entry = NULL;
    pthread_mutex_lock(&dedup->lock);
    TAILQ_FOREACH(entry, &dedup->pending, link)
        STAILQ_CONCAT(&duplicates, &entry->duplicates);
    pthread_mutex_unlock(&dedup->lock);
    for (struct delivery *duplicate = NULL; (duplicate = delivery_list_pop(&duplicates));)
        settle(duplicate, VERDICT_HAND_BACK);
}

static void destroy(struct stage *stage) {
    struct dedup *dedup = (struct dedup *)stage;
    while (dedup->done_count)
        forget_oldest(dedup);
    pthread_mutex_destroy(&dedup->lock);
}

bool stage_dedup_add(warren_listener *listener, unsigned max_ids, warren_error *error) {
    static const struct stage_type type = {
        .position = STAGE_DEDUP,
        .size = sizeof(struct dedup),
        .state_size = sizeof(struct dedup_state),
        .offer = offer,
        .settled = settled,
        .recall = recall,
        .released = released,
        .answered = answered,
        .destroy = destroy,
    };
    struct dedup *dedup = pipeline_add(listener, &type, error);
    if (!dedup)
        return false;
    dedup->max_ids = max_ids;
    pthread_mutex_init(&dedup->lock, NULL);
    TAILQ_INIT(&dedup->pending);
    TAILQ_INIT(&dedup->done);
    return true;
}
