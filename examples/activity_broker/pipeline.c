/* The part that uses Warren. Its process runs on the main thread's event loop. */
#include "pipeline.h"

#include <err.h>
#include <event2/event.h>
#include <inttypes.h>
#include <warren/libevent.h>

/* The queue is unbounded, so backpressure on a fast source has to come from here. */
enum { MAX_IN_FLIGHT = 2048, CHECK_MS = 20, STALLED_CHECKS = 100 };

/* Counts events that were published but have not yet reached the ordered subscriber. */
static int64_t in_flight(const struct pipeline *pipeline) {
    const warren_ordering_stats stats = warren_listener_get_ordering_stats(pipeline->listener);
    return pipeline->published - (int64_t)(stats.delivered + stats.duplicates + stats.held);
}

static void resume_if_drained(struct pipeline *pipeline) {
    if (!pipeline->is_full || in_flight(pipeline) > MAX_IN_FLIGHT / 2)
        return;
    pipeline->is_full = false;
    event_active(pipeline->resume, 0, 0);
}

/*
 * A lost connection deletes the private queue and the events in it. So if nothing has moved for a
 * while and the queue is empty, stop counting the missing events as in flight.
 */
static void forget_lost_events(struct pipeline *pipeline) {
    const int64_t count = in_flight(pipeline);
    pipeline->stalled_checks = count == pipeline->last_in_flight ? pipeline->stalled_checks + 1 : 0;
    pipeline->last_in_flight = count;
    if (pipeline->stalled_checks < STALLED_CHECKS)
        return;
    pipeline->stalled_checks = 0;
    warren_queue_stats queue;
    if (warren_listener_get_stats(pipeline->listener, &queue, NULL) && queue.messages == 0)
        pipeline->published -= count;
}

/* A timer checks too, because events that are held or dropped never reach on_event. */
static void on_check(void *state) {
    struct pipeline *pipeline = state;
    if (pipeline->is_full)
        forget_lost_events(pipeline);
    else
        pipeline->stalled_checks = 0;
    resume_if_drained(pipeline);
}

static void on_event(warren_delivery *delivery, void *state) {
    struct pipeline *pipeline = state;
    const warren_message *line = warren_delivery_message(delivery);
    audience_notify(pipeline->audience, warren_message_data(line), warren_message_size(line));
    resume_if_drained(pipeline);
}

static void on_gap(const warren_gap *gap, void *state) {
    warnx("gave up on events %" PRId64 " to %" PRId64 ": %s", gap->first, gap->last,
          gap->is_full ? "too many wait behind them" : "they did not come in time");
}

void pipeline_send(struct pipeline *pipeline, const char *source, int64_t number, const char *line,
                   size_t size) {
    warren_message *message = warren_message_from_bytes(line, size, NULL);
    warren_message_set_header_integer(message, "seq", number);
    warren_message_set_header(message, "source", source);
    warren_error error = {0};
    if (warren_publish(pipeline->publisher, NULL, message, NULL, &error))
        pipeline->published++;
    else
        warnx("lost event %" PRId64 ": %s", number, error.message);
    pipeline->is_full |= in_flight(pipeline) >= MAX_IN_FLIGHT;
}

bool pipeline_open(struct pipeline *pipeline, struct event_base *base,
                   const struct settings *settings, struct audience *audience) {
    const warren_ordering_options ordering = {
        .gap_timeout_ms = settings->gap_timeout_ms,
        .max_messages = settings->max_held,
        .on_gap = on_gap,
    };
    const warren_subscriber_options options = {.state = pipeline, .dispatch.ordering = &ordering};
    warren_error error = {0};
    pipeline->audience = audience;
    pipeline->node = warren_node_open(settings->url, NULL, &error);
    warren_process *process = warren_process_open(pipeline->node, "activity", NULL, &error);
    /* The id is unique, so several of these programs can share a broker. */
    const char *topic = warren_process_id(process);
    pipeline->publisher = warren_publisher_open(warren_basic(pipeline->node), topic, NULL, &error);
    pipeline->listener = warren_subscriber_listener(
        warren_subscriber_open(process, topic, on_event, &options, &error));
    warren_timer_open(process, CHECK_MS, CHECK_MS, on_check, pipeline, &error);
    warren_process_use_libevent(process, base, &error);
    if (error.kind != WARREN_OK)
        warnx("%s", error.message);
    return error.kind == WARREN_OK;
}

void pipeline_close(struct pipeline *pipeline) {
    pipeline->is_full = false;
    warren_node_close(pipeline->node);
}
