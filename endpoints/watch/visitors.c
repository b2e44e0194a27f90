/* Bounds the connections of an HTTP server. The I/O thread owns it. */
#include "endpoints/watch/visitors.h"

#include "core/container.h"

#include <event2/bufferevent.h>

/* A connection carries one request, so the rate bounds the time that the I/O thread gives. */
enum { MOST_NEWCOMERS = 50, LONGEST_STAY_SECONDS = 10 };

/* The server takes its callbacks off when it is done with a connection. */
static bool has_left(const struct visitor *visitor) {
    bufferevent_event_cb on_event = NULL;
    bufferevent_getcb(visitor->buffers, NULL, NULL, &on_event, NULL);
    return !on_event;
}

static void begin_second(struct alarm *alarm) {
    struct visitors *visitors = CONTAINER_OF(alarm, struct visitors, next_second);
    for (size_t i = visitors->count; i-- > 0;) {
        struct visitor *visitor = &visitors->present[i];
        if (++visitor->seconds > LONGEST_STAY_SECONDS)
            bufferevent_trigger_event(visitor->buffers, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
        if (has_left(visitor)) {
            bufferevent_decref(visitor->buffers);
            *visitor = visitors->present[--visitors->count];
        }
    }
    visitors->newcomers = 0;
    if (visitors->count < MOST_VISITORS)
        evconnlistener_enable(visitors->listener);
    alarm_set(&visitors->loop->alarms, alarm, clock_after_ms(MS_PER_SECOND));
}

static struct bufferevent *admit(struct event_base *base, void *argument) {
    struct visitors *visitors = argument;
    struct bufferevent *buffers = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (buffers && visitors->count < MOST_VISITORS) {
        bufferevent_incref(buffers);
        visitors->present[visitors->count++] = (struct visitor){buffers};
    }
    if (++visitors->newcomers >= MOST_NEWCOMERS || visitors->count == MOST_VISITORS)
        evconnlistener_disable(visitors->listener);
    return buffers;
}

/* Out of descriptors, most likely. Trying again at once would spin. */
static void on_accept_error(struct evconnlistener *listener, void *http) {
    evconnlistener_disable(listener);
}

void visitors_open(struct visitors *visitors, struct loop *loop, struct evhttp *http,
                   struct evconnlistener *listener) {
    *visitors = (struct visitors){loop, listener, .next_second.ring = begin_second};
    evconnlistener_set_error_cb(listener, on_accept_error);
    evhttp_set_bevcb(http, admit, visitors);
    begin_second(&visitors->next_second);
}

void visitors_close(struct visitors *visitors) {
    if (visitors->loop)
        alarm_clear(&visitors->loop->alarms, &visitors->next_second);
    while (visitors->count)
        bufferevent_decref(visitors->present[--visitors->count].buffers);
}
