/*
 * The in-process mailbox, which gives each message to one receiver of its type, in round-robin
 * order. Safe on any thread. The mailbox and its round robins share one lock.
 */
#include "core/container.h"
#include "core/error.h"
#include "core/hash.h"
#include "dispatch/mailbox_item.h"

#include <string.h>

enum { DEFAULT_MAX_MESSAGES = 1000000 };

/* The receivers of one message type. The list is in the mailbox's table while it has receivers. */
struct receiver_list {
    struct refcount refs; /* One for each receiver that has not been freed. */
    warren_mailbox *mailbox;
    struct round_robin round_robin;
    size_t receiver_count; /* Those that are in the round robin or are joining it. */
    UT_hash_handle hh;
    char type[NAME_SIZE];
};

struct warren_mailbox {
    struct refcount refs; /* The handle's, and one for each list. */
    warren_mailbox_options options;
    pthread_mutex_t mutex;
    pthread_mutex_t *lock; /* The mutex, or NULL. */
    struct receiver_list *lists;
    _Atomic uint64_t delivered, dropped, waiting;
};

struct warren_receiver {
    struct refcount refs;
    struct worker worker;
    warren_mail_callback *callback;
    void *state;
};

uint64_t warren_key_of(const char *text) {
    unsigned hash = 0;
    if (text && *text)
        HASH_VALUE(text, (unsigned)strlen(text), hash);
    return hash;
}

warren_mailbox *warren_mailbox_new(const warren_mailbox_options *options, warren_error *error) {
    static const warren_mailbox_options defaults;
    options = options ? options : &defaults;
    warren_mailbox *mailbox =
        options_known(options, error) ? allocate(sizeof *mailbox, error) : NULL;
    if (!mailbox)
        return NULL;
    *mailbox = (warren_mailbox){.refs = {1}, .options = *options};
    mailbox->options.max_messages =
        options->max_messages ? options->max_messages : DEFAULT_MAX_MESSAGES;
    mailbox->lock = options->single_threaded ? NULL : &mailbox->mutex;
    pthread_mutex_init(&mailbox->mutex, NULL);
    return mailbox;
}

void warren_mailbox_release(warren_mailbox *mailbox) {
    if (!mailbox || !refcount_drop(&mailbox->refs))
        return;
    pthread_mutex_destroy(&mailbox->mutex);
    free(mailbox);
}

warren_mailbox_stats warren_mailbox_get_stats(warren_mailbox *mailbox) {
    if (!mailbox)
        return (warren_mailbox_stats){0};
    optional_lock(mailbox->lock);
    const warren_mailbox_stats stats = {
        .delivered = mailbox->delivered,
        .dropped = mailbox->dropped,
        .waiting = mailbox->waiting,
        .types = HASH_COUNT(mailbox->lists),
    };
    optional_unlock(mailbox->lock);
    return stats;
}

/* ---- Sending ---- */

/* Call with the lock held. */
static struct receiver_list *find_list(const warren_mailbox *mailbox, const char *type) {
    struct receiver_list *list = NULL;
    HASH_FIND(hh, mailbox->lists, type, (unsigned)strlen(type), list);
    return list;
}

static bool count_dropped(warren_mailbox *mailbox, const char *type, warren_error *error) {
    mailbox->dropped++;
    return error_set(error, WARREN_NOT_FOUND, "the mailbox has no receiver for \"%s\"", type);
}

/* Call with the lock held. */
static bool dispatch(warren_mailbox *mailbox, const char *type, struct mailbox_item *item,
                     warren_error *error) {
    struct receiver_list *list = find_list(mailbox, type);
    if (!list || TAILQ_EMPTY(&list->round_robin.workers))
        return count_dropped(mailbox, type, error);
    if (mailbox->waiting >= mailbox->options.max_messages)
        return error_set(error, WARREN_FULL, "the mailbox is full, with %u messages waiting",
                         mailbox->options.max_messages);
    mailbox->waiting++;
    return round_robin_deal(&list->round_robin, &item->job);
}

static bool send_mailbox_item(warren_mailbox *mailbox, const char *type, warren_message *message,
                              warren_future *answer, warren_error *error) {
    if (!handle_given(mailbox, "mailbox", error) || !name_check(type, "message type", error)) {
        warren_message_release(message);
        return false;
    }
    struct mailbox_item *item = mailbox_item_new(message, answer, error);
    if (!item)
        return false;
    const warren_mailbox_options *options = &mailbox->options;
    if (options->key)
        item->job.partition = round_robin_partition_of(options->key(item->message, options->state));
    optional_lock(mailbox->lock);
    const bool is_dispatched = dispatch(mailbox, type, item, error);
    optional_unlock(mailbox->lock);
    if (!is_dispatched)
        mailbox_item_discard(item, NULL);
    return is_dispatched;
}

bool warren_mailbox_send(warren_mailbox *mailbox, const char *type, warren_message *message,
                         warren_error *error) {
    return send_mailbox_item(mailbox, type, message, NULL, error);
}

warren_future *warren_mailbox_request(warren_mailbox *mailbox, const char *type,
                                      warren_message *message, warren_error *error) {
    warren_future *answer = warren_future_new(error);
    if (!answer) {
        warren_message_release(message);
        return NULL;
    }
    if (send_mailbox_item(mailbox, type, message, answer, error))
        return answer;
    warren_future_release(answer);
    return NULL;
}

/* ---- Receiving ---- */

static struct receiver_list *list_of(struct round_robin *round_robin) {
    return CONTAINER_OF(round_robin, struct receiver_list, round_robin);
}

static warren_receiver *receiver_of(struct worker *worker) {
    return CONTAINER_OF(worker, warren_receiver, worker);
}

static void serve(struct worker *worker, struct job *job) {
    struct mailbox_item *item = CONTAINER_OF(job, struct mailbox_item, job);
    warren_mailbox *mailbox = list_of(worker->round_robin)->mailbox;
    mailbox->waiting--;
    if (mailbox_item_is_cancelled(item)) {
        mailbox_item_discard(item, NULL);
        return;
    }
    mailbox->delivered++;
    mailbox_item_deliver(item, receiver_of(worker)->callback, receiver_of(worker)->state);
}

static void strand(struct round_robin *round_robin, struct job *job) {
    struct receiver_list *list = list_of(round_robin);
    warren_error reason;
    list->mailbox->waiting--;
    count_dropped(list->mailbox, list->type, &reason);
    mailbox_item_discard(CONTAINER_OF(job, struct mailbox_item, job), &reason);
}

/* Call with the lock held. */
static void leave_list(struct worker *worker) {
    struct receiver_list *list = list_of(worker->round_robin);
    if (--list->receiver_count == 0)
        HASH_DEL(list->mailbox->lists, list);
}

static void ref(struct worker *worker) {
    refcount_add(&receiver_of(worker)->refs);
}

static void release(struct worker *worker) {
    if (!refcount_drop(&receiver_of(worker)->refs))
        return;
    struct receiver_list *list = list_of(worker->round_robin);
    worker_destroy(worker);
    free(receiver_of(worker));
    if (!refcount_drop(&list->refs))
        return;
    warren_mailbox_release(list->mailbox);
    round_robin_destroy(&list->round_robin);
    free(list);
}

/* Call with the lock held. */
static struct receiver_list *add_list(warren_mailbox *mailbox, const char *type) {
    static const struct round_robin_type round_robin_type = {
        .serve = serve,
        .strand = strand,
        .left = leave_list,
        .ref = ref,
        .release = release,
    };
    struct receiver_list *list = calloc(1, sizeof *list);
    if (!list)
        return NULL;
    list->mailbox = mailbox;
    text_format(list->type, sizeof list->type, "%s", type);
    if (round_robin_init(&list->round_robin, &round_robin_type, mailbox->lock,
                         mailbox->options.key != NULL, NULL))
        HASH_ADD_KEYPTR(hh, mailbox->lists, list->type, (unsigned)strlen(type), list);
    if (HASH_WAS_ADDED(list)) {
        refcount_add(&mailbox->refs);
        return list;
    }
    round_robin_destroy(&list->round_robin);
    free(list);
    return NULL;
}

static struct receiver_list *enter_list(warren_mailbox *mailbox, const char *type) {
    optional_lock(mailbox->lock);
    struct receiver_list *list = find_list(mailbox, type);
    if (list || (list = add_list(mailbox, type))) {
        list->receiver_count++;
        refcount_add(&list->refs);
    }
    optional_unlock(mailbox->lock);
    return list;
}

static bool check_options(const warren_receiver_options *options, warren_error *error) {
    return options_known(options, error) &&
           (!options->filter ||
            error_set(error, WARREN_INVALID,
                      "a mailbox takes no delivery filter: each message has only one receiver"));
}

warren_receiver *warren_receiver_open(warren_process *process, warren_mailbox *mailbox,
                                      const char *type, warren_mail_callback *callback,
                                      const warren_receiver_options *options, warren_error *error) {
    static const warren_receiver_options defaults;
    options = options ? options : &defaults;
    if (!handle_given(process, "process", error) || !handle_given(mailbox, "mailbox", error) ||
        !name_check(type, "message type", error) || !callback_given(callback, error) ||
        !check_options(options, error))
        return NULL;
    warren_receiver *receiver = malloc(sizeof *receiver);
    struct receiver_list *list = receiver ? enter_list(mailbox, type) : NULL;
    if (!list) {
        free(receiver);
        error_no_memory(error);
        return NULL;
    }
    *receiver = (warren_receiver){.refs = {1}, .callback = callback, .state = options->state};
    worker_init(&receiver->worker, &list->round_robin, process);
    const bool has_joined = worker_join(&receiver->worker, error);
    if (!has_joined) {
        optional_lock(mailbox->lock);
        leave_list(&receiver->worker);
        optional_unlock(mailbox->lock);
    }
    release(&receiver->worker); /* The process's handle list now holds its own reference. */
    return has_joined ? receiver : NULL; /* NOLINT(clang-analyzer-unix.Malloc): as above. */
}

void warren_receiver_close(warren_receiver *receiver) {
    if (receiver)
        process_close_handle(receiver->worker.process, &receiver->worker.handle);
}
