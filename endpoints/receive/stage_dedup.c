/* The ids that a listener has handled. Any thread, under the lock here. */
#include "endpoints/receive/stage_dedup.h"

#include "core/error.h"
#include "core/hash.h"
#include "core/limits.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/rpc/server/request.h"
#include "exchange/names.h"

enum { KEY_SIZE = 4 * NAME_SIZE };

STAILQ_HEAD(copies, delivery);

struct remembered {
    bool is_done;
    warren_message *answer; /* To a request. */
    struct copies copies;   /* That came while it was being handled. */
    UT_hash_handle hh;
    STAILQ_ENTRY(remembered) link; /* Among the done. */
    char key[];
};

struct repeats {
    pthread_mutex_t lock;
    struct remembered *by_key;
    STAILQ_HEAD(, remembered) done; /* Oldest first. */
    size_t count;                   /* Of those. */
    size_t bytes;
    size_t most;
};

struct repeats *repeats_new(unsigned most, warren_error *error) {
    struct repeats *repeats = allocate(sizeof *repeats, error);
    if (!repeats)
        return NULL;
    *repeats = (struct repeats){.most = most};
    pthread_mutex_init(&repeats->lock, NULL);
    STAILQ_INIT(&repeats->done);
    return repeats;
}

static void forget(struct repeats *repeats, struct remembered *entry) {
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an entry is in the table. */
    HASH_DELETE(hh, repeats->by_key, entry);
    warren_message_release(entry->answer);
    free(entry);
}

static void forget_oldest(struct repeats *repeats) {
    struct remembered *oldest = STAILQ_FIRST(&repeats->done);
    STAILQ_REMOVE_HEAD(&repeats->done, link);
    repeats->count--;
    repeats->bytes -= warren_message_size(oldest->answer);
    forget(repeats, oldest);
}

/* Any other entry has a delivery, which keeps the listener alive. */
void repeats_free(struct repeats *repeats) {
    if (!repeats)
        return;
    while (repeats->count)
        forget_oldest(repeats);
    pthread_mutex_destroy(&repeats->lock);
    free(repeats);
}

/* Warren never uses a correlation id twice; other clients do. */
static const char *id_of(const struct delivery *delivery) {
    const char *id = warren_message_id(delivery->arrived);
    const char *address = message_text(delivery->arrived, PROPERTY_REPLY_TO);
    if (id || !address || !delivery->listener->type->serves_requests)
        return id;
    char prefix[NAME_SIZE];
    text_format(prefix, sizeof prefix, NAME_OF_REPLY_QUEUES ".",
                delivery->listener->node->settings.space);
    return text_starts_with(address, prefix)
               ? message_text(delivery->arrived, PROPERTY_CORRELATION_ID)
               : NULL;
}

/* A message that is sent on to another topic keeps its id, and one actor's id must not fetch
 * another's answer. A request's route is left out, since no signature covers it.
 * Returns the key's size, or 0 if it has none. */
static size_t key_of(const struct delivery *delivery, char key[KEY_SIZE]) {
    const char *const words[] = {
        id_of(delivery),
        delivery->listener->type->serves_requests ? NULL : delivery->route.key,
        message_text(delivery->arrived, PROPERTY_TYPE),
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
static struct remembered *remember(struct repeats *repeats, const char *key, size_t size) {
    struct remembered *entry = calloc(1, sizeof *entry + size);
    if (!entry)
        return NULL;
    STAILQ_INIT(&entry->copies);
    HASH_ADD_KEYPTR(hh, repeats->by_key, memcpy(entry->key, key, size), size, entry);
    if (HASH_WAS_ADDED(entry))
        return entry;
    free(entry);
    return NULL;
}

static void settle_copy(struct delivery *copy, enum settlement settlement, warren_message *answer) {
    if (answer)
        warren_reply(request_of(copy), message_clone(answer));
    else if (delivery_begin_settling(copy))
        delivery_settle(copy, settlement, NULL);
}

bool repeats_take(struct delivery *delivery) {
    struct repeats *repeats = delivery->listener->repeats;
    char key[KEY_SIZE];
    const size_t size = key_of(delivery, key);
    if (!size)
        return false;
    struct remembered *first = NULL;
    pthread_mutex_lock(&repeats->lock);
    HASH_FIND(hh, repeats->by_key, key, size, first);
    const bool is_done = first && first->is_done;
    warren_message *answer = is_done ? warren_message_ref(first->answer) : NULL;
    if (!first) {
        delivery->remembered = remember(repeats, key, size);
    } else if (!is_done) {
        delivery_defer(delivery);
        STAILQ_INSERT_TAIL(&first->copies, delivery, link);
    }
    pthread_mutex_unlock(&repeats->lock);
    if (is_done)
        settle_copy(delivery, SETTLE_ACK, answer);
    warren_message_release(answer);
    return first != NULL;
}

/* A caller who tries again after such a failure wants another try. */
static bool is_lasting(warren_message *answer) {
    if (!is_failure(answer))
        return true;
    warren_error error;
    failure_to_error(answer, &error);
    return !error.retryable && error.code != CODE_CANCELLED;
}

void repeats_note_answer(struct delivery *delivery, warren_message *answer) {
    if (!is_lasting(answer))
        return;
    /* Nobody else reads this before the entry is done. */
    warren_message *kept = message_clone(answer);
    if (message_is_sound(kept))
        delivery->remembered->answer = kept;
    else
        warren_message_release(kept);
}

void repeats_note_settled(struct delivery *delivery, enum settlement settlement) {
    struct repeats *repeats = delivery->listener->repeats;
    struct remembered *entry = delivery->remembered;
    const bool is_done =
        settlement == SETTLE_ACK && (entry->answer || !delivery->listener->type->serves_requests);
    warren_message *answer = is_done ? warren_message_ref(entry->answer) : NULL;
    struct copies copies = STAILQ_HEAD_INITIALIZER(copies);
    delivery->remembered = NULL;
    pthread_mutex_lock(&repeats->lock);
    STAILQ_CONCAT(&copies, &entry->copies);
    entry->is_done = is_done;
    if (is_done) {
        STAILQ_INSERT_TAIL(&repeats->done, entry, link);
        repeats->count++;
        repeats->bytes += warren_message_size(answer);
    } else {
        forget(repeats, entry);
    }
    while (repeats->count > repeats->most || repeats->bytes > LIMIT_REMEMBERED_BYTES)
        forget_oldest(repeats);
    pthread_mutex_unlock(&repeats->lock);
    for (struct delivery *copy = NULL; (copy = STAILQ_FIRST(&copies));) {
        STAILQ_REMOVE_HEAD(&copies, link);
        settle_copy(copy, is_done ? SETTLE_ACK : SETTLE_REQUEUE, answer);
    }
    warren_message_release(answer);
}
