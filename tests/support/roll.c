/* A roll call of numbered messages. Any thread. */
#include "support/roll.h"

#include <stdlib.h>

struct roll_entry {
    struct roll *roll;
    atomic_bool is_confirmed;
    atomic_bool is_handled;
};

void roll_init(struct roll *roll, long size) {
    *roll = (struct roll){.size = size, .entries = malloc((size_t)size * sizeof *roll->entries)};
    ck_assert_ptr_nonnull(roll->entries);
    for (long number = 0; number < size; number++)
        roll->entries[number] = (struct roll_entry){.roll = roll};
}

void roll_destroy(struct roll *roll) {
    free(roll->entries);
}

static void note_outcome(warren_message *result, const warren_error *error, void *state) {
    struct roll_entry *entry = state;
    entry->is_confirmed = !error;
    ++*(error ? &entry->roll->failed : &entry->roll->confirmed);
}

bool roll_publish(struct roll *roll, warren_publisher *publisher) {
    const long number = roll->sent;
    if (number == roll->size)
        return false;
    warren_error error;
    const warren_publish_options options = {.done = note_outcome, .state = &roll->entries[number]};
    if (!warren_publish_json(publisher, NULL, json_integer(number), &options, &error))
        ck_abort_msg("publishing %ld: %s", number, error.message);
    roll->sent++;
    return true;
}

void roll_note(warren_delivery *delivery, void *roll) {
    struct roll *own = roll;
    const long number = number_in(delivery);
    if (number < 0 || number >= own->size)
        ck_abort_msg("%ld was never sent", number);
    ++*(atomic_exchange(&own->entries[number].is_handled, true) ? &own->duplicates : &own->handled);
}

static long count_missing(const struct roll *roll) {
    long missing = 0;
    for (long number = 0; number < roll->sent; number++)
        missing += roll->entries[number].is_confirmed && !roll->entries[number].is_handled;
    return missing;
}

static bool is_complete(const struct roll *roll) {
    return roll->confirmed + roll->failed == roll->sent && roll->handled >= roll->confirmed &&
           count_missing(roll) == 0;
}

long roll_await_missing(struct roll *roll) {
    long progress = -1;
    for (int64_t give_up = 0; !is_complete(roll);) {
        const long now = roll->confirmed + roll->failed + roll->handled;
        give_up = now == progress ? give_up : test_patience();
        progress = now;
        if (!test_pause_before(give_up))
            break;
    }
    ck_assert_int_eq(roll->confirmed + roll->failed, roll->sent);
    return count_missing(roll);
}
