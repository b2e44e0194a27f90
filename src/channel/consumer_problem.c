/* Why a consumer cannot consume, for the node's state and report. The I/O thread owns it. */
#include "channel/consumer.h"

#include "channel/broker_error.h"
#include "core/error.h"

void consumer_clear_problem(struct consumer *consumer) {
    problem_set(&consumer->channel.connection->problems, &consumer->problem, NULL);
}

static void note_problem(struct consumer *consumer, const warren_error *cause) {
    if (consumer->want >= WANT_STOPPED)
        return;
    warren_error error = *cause;
    char name[NAME_SIZE];
    if (consumer->listener_name) {
        text_escape(name, sizeof name, consumer->listener_name);
        error_prefix(&error, "the listener \"%s\" cannot consume from \"%s\"", name,
                     consumer->queue);
    } else {
        error_prefix(&error, "the node cannot consume from \"%s\"", consumer->queue);
    }
    problem_set(&consumer->channel.connection->problems, &consumer->problem, &error);
}

void consumer_note_not_restored(struct consumer *consumer) {
    warren_error error;
    error_set(&error, WARREN_TIMEOUT, "the broker has not answered yet");
    note_problem(consumer, &error);
}

void consumer_report_interruption(struct consumer *consumer, const warren_error *error) {
    if (consumer->is_optional && broker_error_is_denial(error))
        consumer_clear_problem(consumer);
    else
        note_problem(consumer, error);
    consumer->events->interrupted(consumer, error, false);
}
