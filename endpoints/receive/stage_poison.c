/* Keeps a message that crashes its worker from circling. The I/O thread owns it. */
#include "endpoints/receive/stage_poison.h"

#include "channel/command_batch.h"
#include "core/container.h"
#include "core/error.h"
#include "core/limits.h"
#include "endpoints/receive/digest.h"
#include "endpoints/rpc/server/reply.h"
#include "exchange/names.h"

/* A trial costs a few round trips. A new listener, as after a crash, tries one message after the
 * other; later, the others pass for a while after each. A crash among those is not counted, but it
 * leaves fewer messages ahead of the culprit. */
enum {
    EAGER_TRIALS = 32,
    REST_MS = 1000,
    SOLITUDE_MS = 1000, /* How long later messages wait for the suspect. */
    PATIENCE_MS = 2000, /* For the broker, at each stage. */
    MARK_EXPIRY_MS = 24 * 60 * 60 * 1000,
};

enum stage { COUNTING, MARKING, RUNNING, CONVICTED, CLEARING };

struct trial {
    warren_listener *listener;
    enum stage stage;
    uint64_t tag;
    bool is_over; /* The suspect is settled or lost. */
    bool is_alone;
    size_t marks;
    STAILQ_HEAD(, delivery) waiting;
    struct timer solitude;
    struct command_batch batch;
    json_t *arguments;
    struct command commands[]; /* One for each mark that there can be. */
};

static void convict(struct delivery *delivery) {
    static const char reason[] = "its worker died while handling it, several times";
    warren_listener *listener = delivery->listener;
    if (!receipt_claim(&delivery->receipt)) {
        delivery_release(delivery);
        return;
    }
    if (delivery->receipt.is_packed) {
        setback_send_alone(delivery); /* It may be another part's fault. */
    } else {
        if (listener->type->serves_requests && request_reply_to(delivery)) {
            warren_error error;
            warren_error_set(&error, CODE_INTERNAL, "crashed", "the request was given up: %s",
                             reason);
            delivery->reply = reply_without_interceptors(delivery, &error);
        }
        delivery_fail(delivery, true, reason);
    }
    delivery_release(delivery);
}

/* False if it has to wait. */
static bool let_through(const struct trial *trial, struct delivery *delivery) {
    const bool is_suspect = !trial->is_over && delivery->receipt.tag == trial->tag;
    if (trial->stage < RUNNING || (trial->is_alone && !is_suspect))
        return false;
    if (is_suspect && trial->stage == CONVICTED)
        convict(delivery);
    else
        delivery_forward(delivery);
    return true;
}

/* What has to wait goes to the end again, so the order stays. */
static void admit_waiting(struct trial *trial) {
    STAILQ_HEAD(, delivery) waiting = STAILQ_HEAD_INITIALIZER(waiting);
    STAILQ_CONCAT(&waiting, &trial->waiting);
    for (struct delivery *delivery = NULL; (delivery = STAILQ_FIRST(&waiting));) {
        STAILQ_REMOVE_HEAD(&waiting, link);
        if (!let_through(trial, delivery))
            STAILQ_INSERT_TAIL(&trial->waiting, delivery, link);
    }
}

static void prolong_solitude(struct trial *trial) {
    timer_set(&trial->listener->node->loop.timers, &trial->solitude, clock_after_ms(SOLITUDE_MS));
}

/* Then the others would only wait for the control thread, and could crash it before the suspect's
 * ack has left. */
static bool is_handler_running(const warren_listener *listener) {
    const struct receipt *receipt = NULL;
    TAILQ_FOREACH(receipt, &listener->consumer.held, link) {
        const struct delivery *delivery = CONTAINER_OF(receipt, struct delivery, receipt);
        if (receipt->claim == CLAIM_TAKEN && delivery->unfinished != 1 && !receipt->pending)
            return !listener->workers;
    }
    return false;
}

static void end_solitude(struct timer *timer) {
    struct trial *trial = CONTAINER_OF(timer, struct trial, solitude);
    if (trial->is_over || is_handler_running(trial->listener)) {
        prolong_solitude(trial);
        return;
    }
    trial->is_alone = false;
    admit_waiting(trial);
}

static void on_command_batch_done(struct command_batch *batch, const warren_error *error);

static void ask(struct trial *trial, enum stage stage, size_t first, size_t count) {
    for (size_t i = first; i < first + count; i++) {
        struct command *command = &trial->commands[i];
        command->kind = stage == CLEARING ? COMMAND_DELETE_QUEUE : COMMAND_DECLARE_QUEUE;
        command->passive = stage == COUNTING;
    }
    trial->stage = stage;
    trial->batch = (struct command_batch){
        .commands = trial->commands + first, .count = count, .done = on_command_batch_done};
    command_batch_run(&trial->batch, &trial->listener->node->pool, clock_after_ms(PATIENCE_MS));
}

/* The broker's answer also shows that it has had the time to take the suspect's ack. */
static void clear_marks(struct trial *trial) {
    ask(trial, CLEARING, 0, trial->marks ? trial->marks : 1);
}

static void finish(struct trial *trial) {
    warren_listener *listener = trial->listener;
    struct probation *probation = &listener->probation;
    probation->trial = NULL;
    if (++probation->trials >= EAGER_TRIALS || !trial->is_alone)
        probation->rests_until = clock_after_ms(REST_MS);
    timer_clear(&listener->node->loop.timers, &trial->solitude);
    for (struct delivery *delivery = NULL; (delivery = STAILQ_FIRST(&trial->waiting));) {
        STAILQ_REMOVE_HEAD(&trial->waiting, link);
        if (!probation_take(delivery))
            delivery_forward(delivery);
    }
    json_decref(trial->arguments);
    free(trial);
    listener_release(listener);
}

/* If the broker does not help, the message is simply handled. */
static void on_command_batch_done(struct command_batch *batch, const warren_error *error) {
    struct trial *trial = CONTAINER_OF(batch, struct trial, batch);
    if (trial->stage == CLEARING) {
        finish(trial);
        return;
    }
    const bool is_counted = trial->stage == COUNTING;
    if (is_counted)
        trial->marks = batch->next;
    if (trial->is_over) {
        clear_marks(trial);
    } else if (is_counted && error && error->kind == WARREN_NOT_FOUND) {
        ask(trial, MARKING, trial->marks++, 1);
    } else {
        trial->stage = is_counted && !error ? CONVICTED : RUNNING;
        prolong_solitude(trial);
        admit_waiting(trial);
    }
}

static bool name_marks(struct trial *trial, const warren_message *suspect) {
    const warren_listener *listener = trial->listener;
    char digest[DIGEST_TEXT_SIZE];
    bool is_named = trial->arguments && digest_text(digest, listener->consumer.queue, suspect);
    for (unsigned i = 0; i < listener->retry.crashes && is_named; i++) {
        trial->commands[i] = (struct command){.durable = true, .arguments = trial->arguments};
        is_named = name_format(trial->commands[i].queue, "queue name", NULL, NAME_OF_CRASH_MARK,
                               listener->node->settings.space, digest, i + 1);
    }
    return is_named;
}

static void begin(warren_listener *listener, const struct delivery *suspect) {
    struct trial *trial = malloc(sizeof *trial + listener->retry.crashes * sizeof(struct command));
    if (!trial)
        return;
    *trial = (struct trial){
        .listener = listener,
        .tag = suspect->receipt.tag,
        .is_alone = true,
        .solitude.expired = end_solitude,
        .arguments = json_pack("{s:i}", "x-expires", MARK_EXPIRY_MS),
    };
    STAILQ_INIT(&trial->waiting);
    if (!name_marks(trial, suspect->arrived)) {
        json_decref(trial->arguments);
        free(trial);
        return;
    }
    listener_ref(listener)->probation.trial = trial;
    listener->consumer.watched_tag = trial->tag;
    ask(trial, COUNTING, 0, listener->retry.crashes);
}

/* A private queue and a broker in memory go with the program, and a pull has no handler to try. */
static bool can_circle(const warren_listener *listener) {
    return listener->type->handle && !listener->consumer.deletes_queue &&
           listener->node->settings.addresses[0].scheme != SCHEME_MEMORY;
}

bool probation_take(struct delivery *delivery) {
    warren_listener *listener = delivery->listener;
    struct probation *probation = &listener->probation;
    if (!delivery->receipt.is_held)
        return false;
    if (delivery->is_redelivered && !probation->trial && can_circle(listener) &&
        clock_now() >= probation->rests_until)
        begin(listener, delivery);
    struct trial *trial = probation->trial;
    if (trial && !let_through(trial, delivery))
        STAILQ_INSERT_TAIL(&trial->waiting, delivery, link);
    return trial != NULL;
}

void probation_end(struct probation *probation) {
    struct trial *trial = probation->trial;
    trial->is_over = true;
    if (trial->stage >= RUNNING)
        clear_marks(trial);
}
