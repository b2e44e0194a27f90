/* The connections that events come in on, each numbered from 1. The main thread owns them. */
#include "sources.h"

#include <err.h>
#include <event2/event.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/*
 * A malformed line that starts with a number may be that event, damaged, so that nothing should
 * wait for it. Or it may be noise, with the real event still to come. So its number is skipped only
 * after a grace period, and only once the source has sent an event with that number or a higher
 * one.
 */
enum { MAX_BAD_NUMBERS = 256, GRACE_US = 250000 };

struct source {
    struct sources *sources;
    struct bufferevent *connection;
    char name[sizeof "18446744073709551615"];
    uint64_t lines;
    bool is_skipping; /* Discarding the rest of a line that is too long. */
    int64_t highest;
    int64_t bad_numbers[MAX_BAD_NUMBERS];
    size_t bad_count;
    struct event *grace;
    LIST_ENTRY(source) link;
};

static void skip_bad_numbers(struct source *source) {
    size_t kept = 0;
    for (size_t i = 0; i < source->bad_count; i++) {
        if (source->bad_numbers[i] <= source->highest)
            pipeline_send(source->sources->pipeline, source->name, source->bad_numbers[i], NULL, 0);
        else
            source->bad_numbers[kept++] = source->bad_numbers[i];
    }
    source->bad_count = kept;
}

static void on_grace_over(evutil_socket_t descriptor, short what, void *source) {
    skip_bad_numbers(source);
}

static void skip_line(struct source *source, int64_t number, const char *reason) {
    warnx("skipped line %" PRIu64 " of source %s: %s", source->lines, source->name, reason);
    if (source->bad_count == MAX_BAD_NUMBERS)
        skip_bad_numbers(source);
    if (number && source->bad_count < MAX_BAD_NUMBERS)
        source->bad_numbers[source->bad_count++] = number;
}

/*
 * Handles the first `size` bytes of the input: a whole line, or the start of one that is too long.
 */
static void take_line(struct source *source, struct evbuffer *input, size_t size) {
    char line[MAX_LINE + 1] = "";
    const size_t kept = size < MAX_LINE ? size : MAX_LINE;
    evbuffer_copyout(input, line, kept);
    source->lines++;
    struct activity activity;
    const char *fault = activity_parse(line, kept, &activity);
    if (size > MAX_LINE) {
        skip_line(source, activity.number, "it is over 1024 bytes long");
    } else if (!fault) {
        source->highest = activity.number > source->highest ? activity.number : source->highest;
        pipeline_send(source->sources->pipeline, source->name, activity.number, line, size);
    } else if (strspn(line, " \t\r\n") < size) {
        skip_line(source, activity.number, fault);
    }
}

static void on_readable(struct bufferevent *connection, void *argument) {
    struct source *source = argument;
    struct evbuffer *input = bufferevent_get_input(connection);
    for (;;) {
        const size_t whole = line_size(input);
        const size_t size = whole ? whole : evbuffer_get_length(input);
        if (!whole && size <= MAX_LINE)
            break;
        if (!source->is_skipping)
            take_line(source, input, size);
        evbuffer_drain(input, size);
        source->is_skipping = !whole;
    }
    if (source->bad_count && !evtimer_pending(source->grace, NULL))
        evtimer_add(source->grace, &(struct timeval){.tv_usec = GRACE_US});
    if (source->sources->pipeline->is_full)
        bufferevent_disable(connection, EV_READ);
}

static void on_resume(evutil_socket_t descriptor, short what, void *sources) {
    for (struct source *source = LIST_FIRST(&((struct sources *)sources)->open); source;
         source = LIST_NEXT(source, link))
        bufferevent_enable(source->connection, EV_READ);
}

static void close_source(struct source *source) {
    LIST_REMOVE(source, link);
    bufferevent_free(source->connection);
    event_free(source->grace);
    free(source);
}

static void on_ended(struct bufferevent *connection, short what, void *argument) {
    struct source *source = argument;
    struct evbuffer *input = bufferevent_get_input(connection);
    /* The last line needs no line end, unless the connection broke in the middle of it. */
    if ((what & BEV_EVENT_EOF) && evbuffer_unfreeze(input, 0) == 0 &&
        evbuffer_add(input, "\n", 1) == 0)
        on_readable(connection, source);
    skip_bad_numbers(source);
    close_source(source);
}

static bool accept_source(struct bufferevent *connection, void *state) {
    struct sources *sources = state;
    struct source *source = malloc(sizeof *source);
    struct event *grace =
        source ? evtimer_new(bufferevent_get_base(connection), on_grace_over, source) : NULL;
    if (!grace) {
        free(source);
        return false;
    }
    *source = (struct source){.sources = sources, .connection = connection, .grace = grace};
    snprintf(source->name, sizeof source->name, "%" PRIu64, ++sources->accepted);
    LIST_INSERT_HEAD(&sources->open, source, link);
    bufferevent_setcb(connection, on_readable, NULL, on_ended, source);
    bufferevent_enable(connection, EV_READ);
    return true;
}

bool sources_open(struct sources *sources, struct event_base *base, const struct settings *settings,
                  struct pipeline *pipeline) {
    sources->pipeline = pipeline;
    sources->port = (struct port){"events", accept_source, sources};
    pipeline->resume = event_new(base, -1, 0, on_resume, sources);
    if (!pipeline->resume)
        warnx("out of memory");
    return pipeline->resume &&
           port_open(&sources->port, base, settings->host, settings->event_source_port);
}

void sources_close(struct sources *sources) {
    port_close(&sources->port);
    for (struct source *source = LIST_FIRST(&sources->open), *next = NULL; source; source = next) {
        next = LIST_NEXT(source, link);
        close_source(source);
    }
    if (sources->pipeline && sources->pipeline->resume)
        event_free(sources->pipeline->resume);
}
