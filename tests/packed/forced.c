/* Runs a test program in packed mode. Every program is linked with --wrap for the functions here,
 * and they change nothing unless WARREN_TEST_PACKED is set. No state. */
#include "support/harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <warren/warren.h>

enum { STATUS_SKIPPED = 77 };

/* Tests whose outcome differs by the nature of packs. */
static const char *const left_out[] = {
    /* They count the messages in a queue, or limit them, and there a pack is one. */
    "a_close_finishes_what_runs_flushes_and_hands_back_the_rest",
    "a_cycle_fails_when_a_backlog_keeps_the_call_from_arriving",
    "a_length_limit_drops_the_oldest_or_refuses_the_newest",
    "a_named_queue_collects_while_nobody_listens_and_handled_messages_are_gone",
    "a_pause_hands_back_what_is_held_and_loses_none_of_it",
    "a_pause_outlasts_a_reconnect_and_a_resume_may_come_during_one",
    "a_paused_worker_leaves_requests_queued_and_skips_the_expired",
    "a_queue_is_bound_counted_purged_unbound_and_deleted",
    "closing_a_client_cancels_all_its_calls_and_the_memory_is_bounded",
    "closing_from_its_handler_acknowledges_that_one_and_hands_back_the_rest",
    "closing_hands_back_what_was_pulled_but_not_settled",
    "closing_loses_nothing_that_waits_for_workers_with_no_thread",
    "deferred_deliveries_fill_the_prefetch_until_another_thread_settles_them",
    "the_prefetch_comes_back",
    "what_a_worker_never_got_to_comes_again_in_order",
    /* They count what an ordered listener leaves behind, which is whole packs. */
    "a_handler_may_close_in_the_middle_of_a_run",
    "duplicates_are_acknowledged_and_held_messages_are_not",
    "failing_hands_everything_back",
    /* It publishes straight to the dead letters, where a pack is one dead letter. */
    "a_long_list_is_read_a_page_at_a_time",
    /* Sharers take turns by the pack, and its messages may fill only two. */
    "sharers_of_a_named_queue_take_its_messages_in_turn",
    /* They expect an offset for each packet of a stream, and a pack has one. */
    "a_reader_cut_off_before_its_first_packet_misses_none",
    "a_time_divides_the_stream_to_the_second",
    "each_reader_starts_where_it_asks",
    "handles_stand_for_the_point_and_the_retained_queue",
    "lost_connections_neither_skip_nor_repeat",
    "pauses_neither_skip_nor_repeat_even_before_the_first_packet",
    NULL,
};

static bool is_forced(void) {
    return getenv("WARREN_TEST_PACKED") != NULL;
}

__attribute__((constructor)) static void skip_if_too_long(void) {
    const char *mode = getenv("WARREN_TEST_PACKED");
    if (mode && strcmp(mode, "long") == 0 && !getenv("WARREN_TEST_LONG")) {
        fputs("takes minutes\n", stderr);
        exit(STATUS_SKIPPED);
    }
}

/* Declares real_NAME and wrapped_NAME, with the symbols that the linker gives them. */
#define WRAP(name)                                                                                 \
    __typeof__(name) real_##name __asm__("__real_" #name);                                         \
    __typeof__(name) wrapped_##name __asm__("__wrap_" #name)

WRAP(_tcase_add_test);
WRAP(warren_rpc_client_open);
WRAP(warren_publisher_open);
WRAP(warren_event_publisher_open);
WRAP(warren_stream_publisher_open);

void wrapped__tcase_add_test(TCase *tests, const TTest *test, int signal, int status, int first,
                             int end) {
    for (const char *const *name = left_out; *name && is_forced(); name++)
        if (strcmp(*name, test->name) == 0)
            return;
    real__tcase_add_test(tests, test, signal, status, first, end);
}

warren_rpc_client *wrapped_warren_rpc_client_open(warren_process *process, const char *service,
                                                  const warren_rpc_client_options *options,
                                                  warren_error *error) {
    warren_rpc_client_options forced = options ? *options : (warren_rpc_client_options){0};
    forced.packed = true;
    return real_warren_rpc_client_open(process, service, is_forced() ? &forced : options, error);
}

warren_publisher *wrapped_warren_publisher_open(warren_process *process, const char *topic,
                                                const warren_publisher_options *options,
                                                warren_error *error) {
    warren_publisher_options forced = options ? *options : (warren_publisher_options){0};
    forced.packed = true;
    return real_warren_publisher_open(process, topic, is_forced() ? &forced : options, error);
}

warren_publisher *wrapped_warren_event_publisher_open(warren_process *process,
                                                      const warren_event_publisher_options *options,
                                                      warren_error *error) {
    warren_event_publisher_options forced =
        options ? *options : (warren_event_publisher_options){0};
    forced.publisher.packed = true;
    return real_warren_event_publisher_open(process, is_forced() ? &forced : options, error);
}

warren_publisher *
wrapped_warren_stream_publisher_open(warren_process *process, const char *route,
                                     const warren_stream_publisher_options *options,
                                     warren_error *error) {
    warren_stream_publisher_options forced =
        options ? *options : (warren_stream_publisher_options){0};
    forced.publisher.packed = true;
    return real_warren_stream_publisher_open(process, route, is_forced() ? &forced : options,
                                             error);
}
