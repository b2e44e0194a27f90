/* The connections that events come in on, each numbered from 1. The main thread owns them. */
#include "sources.h"

#include <err.h>
#include <event2/event.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* A bad line that starts with a number may be that event, which nothing should then wait for, or
 * noise ahead of the real one. So its number is written off after a grace, and only once a later
 * event shows that the source has got that far. */
enum { MOST_DOUBTS = 256, GRACE_US = 250000 };

struct source {
    struct sources *sources;
    struct bufferevent *connection;
    char name[sizeof "18446744073709551615"];
    uint64_t lines;
    bool is_skipping; /* The rest of a line that is too long. */
    int64_t highest;
    int64_t doubts[MOST_DOUBTS];
    size_t doubt_count;
    struct event *grace;
    LIST_ENTRY(source) link;
};

static void write_off_doubts(struct source *source) {
    size_t kept = 0;
    for (size_t i = 0; i < source->doubt_count; i++) {
        if (source->doubts[i] <= source->highest)
            pipeline_send(source->sources->pipeline, source->name, source->doubts[i], NULL, 0);
        else
            source->doubts[kept++] = source->doubts[i];
    }
    source->doubt_count = kept;
}

static void on_grace_over(evutil_socket_t descriptor, short what, void *source) {
    write_off_doubts(source);
}

static void skip_line(struct source *source, int64_t number, const char *reason) {
    warnx("skipped line %" PRIu64 " of source %s: %s", source->lines, source->name, reason);
    if (source->doubt_count == MOST_DOUBTS)
        write_off_doubts(source);
    if (number && source->doubt_count < MOST_DOUBTS)
        source->doubts[source->doubt_count++] = number;
}

/* Looks at the first `size` bytes of the input, which are a line unless they are too many. */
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
    if (source->doubt_count && !evtimer_pending(source->grace, NULL))
        evtimer_add(source->grace, &(struct timeval){.tv_usec = GRACE_US});
    if (source->sources->pipeline->is_full)
        bufferevent_disable(connection, EV_READ);
}

static void on_room(evutil_socket_t descriptor, short what, void *sources) {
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
    /* A last line needs no end of its own, unless the connection broke in the middle of it. */
    if ((what & BEV_EVENT_EOF) && evbuffer_unfreeze(input, 0) == 0 &&
        evbuffer_add(input, "\n", 1) == 0)
        on_readable(connection, source);
    write_off_doubts(source);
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
    pipeline->room = event_new(base, -1, 0, on_room, sources);
    if (!pipeline->room)
        warnx("out of memory");
    return pipeline->room &&
           port_open(&sources->port, base, settings->host, settings->event_source_port);
}

void sources_close(struct sources *sources) {
    port_close(&sources->port);
    for (struct source *source = LIST_FIRST(&sources->open), *next = NULL; source; source = next) {
        next = LIST_NEXT(source, link);
        close_source(source);
    }
    if (sources->pipeline && sources->pipeline->room)
        event_free(sources->pipeline->room);
}
