/* Bounds the connections of an HTTP server. The I/O thread owns it. */
#include "endpoints/observe/http_limits.h"

#include "core/container.h"

#include <event2/bufferevent.h>

/* A connection carries one request, so the rate bounds the time that the I/O thread gives. */
enum { MOST_NEWCOMERS = 50, LONGEST_STAY_SECONDS = 10 };

/* The server takes its callbacks off when it is done with a connection. */
static bool has_left(const struct http_client *client) {
    bufferevent_event_cb on_event = NULL;
    bufferevent_getcb(client->buffers, NULL, NULL, &on_event, NULL);
    return !on_event;
}

static void begin_second(struct timer *timer) {
    struct http_limits *limits = CONTAINER_OF(timer, struct http_limits, next_second);
    for (size_t i = limits->count; i-- > 0;) {
        struct http_client *client = &limits->present[i];
        if (++client->seconds > LONGEST_STAY_SECONDS)
            bufferevent_trigger_event(client->buffers, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
        if (has_left(client)) {
            bufferevent_decref(client->buffers);
            *client = limits->present[--limits->count];
        }
    }
    limits->newcomers = 0;
    if (limits->count < MOST_HTTP_CONNECTIONS)
        evconnlistener_enable(limits->listener);
    timer_set(&limits->loop->timers, timer, clock_after_ms(MS_PER_SECOND));
}

static struct bufferevent *admit(struct event_base *base, void *argument) {
    struct http_limits *limits = argument;
    struct bufferevent *buffers = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (buffers && limits->count < MOST_HTTP_CONNECTIONS) {
        bufferevent_incref(buffers);
        limits->present[limits->count++] = (struct http_client){buffers};
    }
    if (++limits->newcomers >= MOST_NEWCOMERS || limits->count == MOST_HTTP_CONNECTIONS)
        evconnlistener_disable(limits->listener);
    return buffers;
}

/* Out of descriptors, most likely. Trying again at once would spin. */
static void on_accept_error(struct evconnlistener *listener, void *http) {
    evconnlistener_disable(listener);
}

void http_limits_open(struct http_limits *limits, struct loop *loop, struct evhttp *http,
                      struct evconnlistener *listener) {
    *limits = (struct http_limits){loop, listener, .next_second.expired = begin_second};
    evconnlistener_set_error_cb(listener, on_accept_error);
    evhttp_set_bevcb(http, admit, limits);
    begin_second(&limits->next_second);
}

void http_limits_close(struct http_limits *limits) {
    if (limits->loop)
        timer_clear(&limits->loop->timers, &limits->next_second);
    while (limits->count)
        bufferevent_decref(limits->present[--limits->count].buffers);
}
