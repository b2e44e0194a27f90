/* An ordering that stands alone. Its process's control thread owns it; any thread opens, closes and
 * counts. */
#include "core/container.h"
#include "core/error.h"
#include "dispatch/control.h"
#include "dispatch/sorter.h"

struct warren_ordering {
    struct refcount refs;
    struct handle handle;
    struct wait_group running;
    warren_ordered_callback *callback;
    struct sorter sorter;
};

static warren_ordering *ordering_of(struct sorter *sorter) {
    return CONTAINER_OF(sorter, warren_ordering, sorter);
}

static void drop(void *message) {
    warren_message_release(message);
}

static void ref(struct sorter *sorter) {
    refcount_add(&ordering_of(sorter)->refs);
}

static void release(struct sorter *sorter) {
    warren_ordering *ordering = ordering_of(sorter);
    if (!refcount_drop(&ordering->refs))
        return;
    wait_group_destroy(&ordering->running);
    process_release(sorter->process);
    free(ordering);
}

static void deliver(warren_ordering *ordering, warren_message *message) {
    ordering->callback(message, ordering->sorter.sequencer.options.state);
    warren_message_release(message);
}

static void take(struct sorter *sorter, const struct turn *turn) {
    sequencer_finish(&sorter->sequencer, turn->place);
}

static bool pass_on(struct sorter *sorter, void *message) {
    deliver(ordering_of(sorter), message);
    return true;
}

static void run(struct sorter *sorter, instant expired) {
    sorter_run(sorter, expired);
    if (sorter->sequencer.has_failed)
        sequencer_clear(&sorter->sequencer, drop);
}

static void review(struct sorter *sorter, instant expired) {
    struct wait_group *running = &ordering_of(sorter)->running;
    if (!wait_group_enter(running))
        return;
    run(sorter, expired);
    wait_group_leave(running);
}

static void take_close_step(struct handle *handle, enum close_step step, instant deadline) {
    warren_ordering *ordering = CONTAINER_OF(handle, warren_ordering, handle);
    if (step == CLOSE_FINISH) {
        wait_group_close(&ordering->running);
        /* While nobody runs the process, whoever is inside is the closer, in a push. */
        if (control_is_driven(ordering->sorter.process))
            control_await_group(ordering->sorter.process, &ordering->running, deadline);
        sorter_close(&ordering->sorter);
    } else if (step == CLOSE_FREE) {
        release(&ordering->sorter);
    }
}

warren_ordering *warren_ordering_open(warren_process *process, warren_ordered_callback *callback,
                                      const warren_ordering_options *options, warren_error *error) {
    static const struct sorter_type type = {
        .review = review,
        .take = take,
        .pass_on = pass_on,
        .drop = drop,
        .ref = ref,
        .release = release,
    };
    if (!handle_given(process, "process", error) || !callback_given(callback, error) ||
        !process_expect_callbacks(process, error))
        return NULL;
    warren_ordering *ordering = allocate(sizeof *ordering, error);
    if (!ordering)
        return NULL;
    *ordering = (warren_ordering){.refs = {1},
                                  .handle = {.close = take_close_step, .repeats_steps = true},
                                  .callback = callback};
    wait_group_init(&ordering->running);
    const bool is_valid = sorter_init(&ordering->sorter, &type, &ordering->running, options, error);
    ordering->sorter.process = process_ref(process);
    if (is_valid && process_join(process, &ordering->handle, error))
        return ordering;
    release(&ordering->sorter);
    return NULL;
}

void warren_ordering_close(warren_ordering *ordering) {
    if (!ordering)
        return;
    wait_group_close(&ordering->running);
    process_close_handle(ordering->sorter.process, &ordering->handle);
}

/* Takes `message`. */
static bool offer(warren_ordering *ordering, warren_message *message, warren_error *error) {
    struct sorter *sorter = &ordering->sorter;
    struct offer numbered = {.item = message};
    char digits[SORTER_DIGITS_SIZE];
    sorter_read_number(sorter, message, &numbered, digits);
    const enum offer_result result = sequencer_offer(&sorter->sequencer, &numbered, clock_now());
    if (result == OFFER_UNNUMBERED)
        deliver(ordering, message);
    else if (result == OFFER_TAKEN)
        run(sorter, 0);
    else
        warren_message_release(message);

    if (sorter->sequencer.has_failed)
        return error_set(error, WARREN_WRONG_STATE, "%s", sorter->failure);
    if (result == OFFER_FULL)
        return error_set(error, WARREN_FULL,
                         "the ordering is at a limit, and waits for a missing message");
    return result != OFFER_NO_MEMORY || error_no_memory(error);
}

static bool may_push(warren_ordering *ordering, warren_error *error) {
    warren_process *process = ordering->sorter.process;
    if (!warren_process_is_current(process) && control_is_driven(process))
        return error_set(error, WARREN_WRONG_STATE,
                         "another thread runs process \"%s\"; post the push to it", process->name);
    return wait_group_enter(&ordering->running) ||
           error_set(error, WARREN_CLOSED, "the ordering is closed");
}

bool warren_ordering_push(warren_ordering *ordering, warren_message *message, warren_error *error) {
    if (!handle_given(ordering, "ordering", error) || !handle_given(message, "message", error) ||
        !message_check(message, SIZE_MAX, error) || !may_push(ordering, error)) {
        warren_message_release(message);
        return false;
    }
    ref(&ordering->sorter); /* The callback may close it. */
    const bool is_accepted = offer(ordering, message, error);
    wait_group_leave(&ordering->running);
    release(&ordering->sorter);
    return is_accepted;
}

warren_ordering_stats warren_ordering_get_stats(const warren_ordering *ordering) {
    return ordering ? sequencer_stats(&ordering->sorter.sequencer) : (warren_ordering_stats){0};
}
