/* Prints a delivery or runs --exec on it, and settles it. Main thread. */
#include "receiving.h"

#include "child.h"
#include "envelope.h"
#include "last_deliveries.h"
#include "named_queue.h"
#include "output.h"

enum { READER_CHECK_MS = 200, DEFAULT_RETRIES = 3 };
#define NOT_GIVEN UINT64_MAX

const char *receiving_command;
uint64_t receiving_retries = NOT_GIVEN;
bool receiving_is_replay;
bool receiving_is_foreign;

static unsigned attempts;

bool receiving_prepare(warren_subscriber_options *options) {
    if (receiving_command && !*receiving_command)
        return complain("--exec has no command");
    const bool has_retries = receiving_retries != NOT_GIVEN;
    if (!receiving_command && (has_retries || options->retry.delay_ms))
        return complain("only --exec is retried, and there is none");
    if (options->dispatch.reject_to_broker && !options->queue_name)
        return complain("--reject-to-broker needs a --queue that has a dead-letter exchange");
    const unsigned default_retries = options->dispatch.reject_to_broker ? 0 : DEFAULT_RETRIES;
    options->retry.attempts = attempts =
        1 + (has_retries ? (unsigned)receiving_retries : default_retries);
    /* Commands are slow, so do not prefetch messages that another worker could be running. */
    if (!listening_prefetch && receiving_command && options->queue_name)
        listening_prefetch = 1;
    options->prefetch = (unsigned)listening_prefetch;
    return true;
}

bool receiving_open_queue(warren_process *process, warren_subscriber_options *options,
                          warren_error *error) {
    if (!options->queue_name)
        return true;
    warren_node *node = warren_process_node(process);
    options->queue =
        receiving_is_foreign
            ? named_queue_open_foreign(node, options->queue_name, &receiving_is_replay, error)
            : named_queue_open(node, WARREN_PLAIN_QUEUE, options->queue_name, &receiving_is_replay,
                               error);
    /* An ordering has to look ahead, and so takes more anyway. */
    if (!options->queue || !listening_limit || options->dispatch.ordered)
        return options->queue != NULL;
    if (!options->prefetch)
        options->prefetch = listening_prefetch_for_count();
    if (options->prefetch > listening_limit)
        options->prefetch = (unsigned)listening_limit;
    return last_deliveries_open(process, receiving_command ? 1 : options->prefetch, error);
}

/* Without this check, `warren sub … | head -1` would run until a second message came. */
static void stop_without_reader(void *state) {
    if (output_has_no_reader())
        listening_stop(EXIT_DONE);
}

enum exit_status receiving_run(warren_process *process, warren_subscriber *subscriber,
                               warren_error *error) {
    const bool is_open = subscriber && !error->kind &&
                         warren_timer_open(process, READER_CHECK_MS, READER_CHECK_MS,
                                           stop_without_reader, NULL, error);
    return listening_run(is_open ? warren_subscriber_listener(subscriber) : NULL, error);
}

/* If a delivery could not be printed, it is requeued and the command stops. */
static void settle(warren_delivery *delivery, bool was_printed) {
    if (was_printed) {
        last_deliveries_count(delivery, NULL);
        return;
    }
    listening_stop(output_failure_status());
    if (!receiving_is_replay) /* A retained stream keeps the message anyway. */
        warren_requeue(delivery);
}

/* A message counts towards --count after its last attempt, which the library logs itself. */
static void retry(warren_delivery *delivery, const char *reason) {
    const unsigned attempt = warren_delivery_attempt(delivery);
    if (attempt >= attempts || receiving_is_replay) {
        last_deliveries_count(delivery, reason);
        return;
    }
    complain("attempt %u of %u failed: %s", attempt, attempts, reason);
    warren_retry(delivery, "%s", reason);
}

/* If the command failed because our output pipe is closed, that is not a failed attempt. */
static void run_command(warren_delivery *delivery, warren_message *input) {
    warren_error failure;
    if (input && child_run(receiving_command, NULL, input, NULL, &failure)) {
        last_deliveries_count(delivery, NULL);
    } else if (!input || output_has_no_reader()) {
        settle(delivery, false);
    } else {
        retry(delivery, failure.message);
    }
    warren_message_release(input);
}

void receiving_handle(warren_delivery *delivery, json_t *metadata) {
    warren_message *message = warren_delivery_message(delivery);
    if (metadata) /* A name that is not UTF-8 is left out. */
        json_object_set_new(metadata, "exchange", json_string(warren_delivery_exchange(delivery)));
    if (!receiving_command)
        settle(delivery, output_message(message, metadata));
    else if (output_in_envelopes)
        run_command(delivery, envelope_of(message, metadata));
    else
        run_command(delivery, warren_message_ref(message));
}
