/* The server's side of cancellation. Any thread, under the lock in `struct cancellations`. */
#include "endpoints/rpc/server/cancellation.h"

#include "core/error.h"
#include "core/hash.h"
#include "endpoints/dialects/warren.h"
#include "endpoints/rpc/server/request.h"

#include <string.h>

/* A cancelled call is remembered until its deadline, or this long if it has none. Beyond
 * MOST_CANCELLATIONS, the oldest is forgotten sooner. */
enum { DEFAULT_MEMORY_MS = 600000 };

/* A correlation id is only unique to its caller, so the key is reply_to, a zero byte and the id. */
struct call_key {
    unsigned size;
    char bytes[2 * NAME_SIZE];
};

struct cancelled_call {
    instant forget_at;
    UT_hash_handle hh;
    char key[];
};

/* A request's cancellation future. It is attached to the request's conversation on first use. */
struct interest {
    struct attachment attachment;
    struct delivery *delivery;
    warren_future *future;
    bool is_in_table;
    UT_hash_handle hh;
    char key[];
};

static struct cancellations *cancellations_of(const struct delivery *delivery) {
    return &requests_of(delivery->listener)->cancellations;
}

static struct attachment_slot *slot_of(struct delivery *delivery) {
    return &delivery->conversation.attachments[CONVERSATION_CANCELLATION];
}

static struct interest *interest_in(struct delivery *delivery) {
    struct attachment *attachment = atomic_load(&slot_of(delivery)->attachment);
    return attachment ? CONTAINER_OF(attachment, struct interest, attachment) : NULL;
}

/* ---- Cancelled calls, with the lock held ---- */

static bool make_key(struct call_key *key, const warren_message *message, const char *id,
                     size_t id_size) {
    const char *reply_to = dialect_reply_to(message);
    if (!reply_to || !id || id_size > WARREN_NAME_MAX)
        return false;
    char *rest = stpcpy(key->bytes, reply_to) + 1;
    memcpy(rest, id, id_size);
    key->size = (unsigned)(rest + id_size - key->bytes);
    return true;
}

static struct cancelled_call *find(const struct cancellations *cancellations,
                                   const struct call_key *key) {
    struct cancelled_call *call = NULL;
    HASH_FIND(hh, cancellations->remembered, key->bytes, key->size, call);
    return call;
}

/* Returns false for a request that no notice can name. */
static bool make_request_key(struct call_key *key, const warren_message *request) {
    const struct correlation_id id = dialect_correlation_id(request);
    return make_key(key, request, id.data, id.size);
}

static void remember(struct cancellations *cancellations, const struct call_key *key,
                     instant forget_at) {
    struct cancelled_call *call =
        find(cancellations, key) ? NULL : malloc(sizeof *call + key->size);
    if (!call)
        return;
    call->forget_at = forget_at;
    memcpy(call->key, key->bytes, key->size);
    HASH_ADD(hh, cancellations->remembered, key, key->size, call);
    if (!HASH_WAS_ADDED(call))
        free(call);
}

static void forget_old(struct cancellations *cancellations, instant now) {
    struct cancelled_call *oldest = NULL;
    struct cancelled_call *next = NULL;
    /* NOLINTBEGIN(clang-analyzer-unix.Malloc): it does not know that the head has no `prev`. */
    HASH_ITER(hh, cancellations->remembered, oldest, next) {
        if (oldest->forget_at > now && HASH_COUNT(cancellations->remembered) <= MOST_CANCELLATIONS)
            break;
        HASH_DELETE(hh, cancellations->remembered, oldest);
        free(oldest);
    }
    cancellations->count = HASH_COUNT(cancellations->remembered);
    /* NOLINTEND(clang-analyzer-unix.Malloc) */
}

/* ---- Interests, with the lock held ---- */

static void remove_from_table(struct cancellations *cancellations, struct interest *interest) {
    if (interest->is_in_table)
        HASH_DELETE(hh, cancellations->interests, interest);
    interest->is_in_table = false;
}

/* Several requests have the same key if the call was retried or redelivered. */
static void cancel_requests(struct cancellations *cancellations, const struct call_key *key) {
    for (;;) {
        struct interest *interest = NULL;
        HASH_FIND(hh, cancellations->interests, key->bytes, key->size, interest);
        if (!interest)
            return;
        remove_from_table(cancellations, interest);
        future_complete(interest->future, NULL, NULL);
    }
}

/* ---- The listener ---- */

void cancellations_init(struct cancellations *cancellations) {
    *cancellations = (struct cancellations){0};
    pthread_mutex_init(&cancellations->lock, NULL);
}

void cancellations_destroy(struct cancellations *cancellations) {
    forget_old(cancellations, NEVER);
    pthread_mutex_destroy(&cancellations->lock);
}

void cancellations_note(struct cancellations *cancellations, warren_message *notice) {
    const json_t *ids = warren_message_json(notice, NULL);
    const instant deadline = conversation_deadline_of(notice);
    const instant forget_at = deadline == NEVER ? clock_after_ms(DEFAULT_MEMORY_MS) : deadline;
    pthread_mutex_lock(&cancellations->lock);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const json_t *id = json_array_get(ids, i);
        struct call_key key;
        if (!make_key(&key, notice, json_string_value(id), json_string_length(id)))
            continue;
        remember(cancellations, &key, forget_at);
        cancel_requests(cancellations, &key);
    }
    forget_old(cancellations, clock_now());
    pthread_mutex_unlock(&cancellations->lock);
}

/* ---- One request ---- */

bool request_is_cancelled(struct delivery *delivery) {
    const struct interest *interest = interest_in(delivery);
    if (interest)
        return cancellation_has_come(interest->future);
    struct cancellations *cancellations = cancellations_of(delivery);
    struct call_key key;
    if (cancellations->count == 0 || !make_request_key(&key, delivery->arrived))
        return false;
    pthread_mutex_lock(&cancellations->lock);
    forget_old(cancellations, clock_now());
    const bool is_cancelled = find(cancellations, &key) != NULL;
    pthread_mutex_unlock(&cancellations->lock);
    if (is_cancelled) /* The future keeps the answer after the call is forgotten. */
        request_cancellation(delivery, NULL);
    return is_cancelled;
}

static void report_answered(warren_future *cancellation) {
    warren_error answered;
    error_set(&answered, WARREN_CLOSED, "the request was answered, and not cancelled");
    future_complete(cancellation, NULL, &answered);
}

static void destroy_interest(struct attachment *attachment) {
    struct interest *interest = CONTAINER_OF(attachment, struct interest, attachment);
    struct cancellations *cancellations = cancellations_of(interest->delivery);
    pthread_mutex_lock(&cancellations->lock);
    remove_from_table(cancellations, interest);
    pthread_mutex_unlock(&cancellations->lock);
    warren_future_release(interest->future);
    free(interest);
}

/* With the lock held. Returns false without memory. */
static bool await_notice(struct cancellations *cancellations, struct interest *interest,
                         const struct call_key *key) {
    if (find(cancellations, key)) {
        future_complete(interest->future, NULL, NULL);
        return true;
    }
    memcpy(interest->key, key->bytes, key->size);
    HASH_ADD(hh, cancellations->interests, key, key->size, interest);
    interest->is_in_table = HASH_WAS_ADDED(interest);
    return interest->is_in_table;
}

/* With the lock held. */
static struct interest *add_interest(struct delivery *delivery, warren_error *error) {
    struct cancellations *cancellations = cancellations_of(delivery);
    struct call_key key;
    if (!make_request_key(&key, delivery->arrived))
        key.size = 0;
    struct interest *interest = allocate(sizeof *interest + key.size, error);
    warren_future *future = interest ? warren_future_new(error) : NULL;
    if (!future) {
        free(interest);
        return NULL;
    }
    *interest = (struct interest){{destroy_interest}, delivery, future};
    if (key.size && !await_notice(cancellations, interest, &key)) {
        warren_future_release(future);
        free(interest);
        error_no_memory(error);
        return NULL;
    }
    /* A settling thread sets is_settled and then reads the slot, so one of us sees the other. */
    atomic_store(&slot_of(delivery)->attachment, &interest->attachment);
    if (delivery->is_settled)
        report_answered(future);
    return interest;
}

warren_future *request_cancellation(struct delivery *delivery, warren_error *error) {
    const struct interest *interest = interest_in(delivery);
    if (interest)
        return interest->future;
    pthread_mutex_t *lock = &cancellations_of(delivery)->lock;
    pthread_mutex_lock(lock);
    interest = interest_in(delivery);
    if (!interest)
        interest = add_interest(delivery, error);
    pthread_mutex_unlock(lock);
    return interest ? interest->future : NULL;
}

void request_end_cancellation(struct delivery *delivery) {
    const struct interest *interest = interest_in(delivery);
    if (interest)
        report_answered(interest->future);
}

bool report_cancelled(warren_error *error) {
    return error_set(error, WARREN_CANCELLED, "the request was cancelled");
}

bool warren_request_is_cancelled(warren_request *request) {
    if (!request)
        return false;
    /* The handler will ask again, perhaps after the call has been forgotten. */
    request_cancellation(delivery_of(request), NULL);
    return request_is_cancelled(delivery_of(request));
}

warren_future *warren_request_cancellation(warren_request *request, warren_error *error) {
    return handle_given(request, "request", error)
               ? future_follow(request_cancellation(delivery_of(request), error), error)
               : NULL;
}
