/*
 * Limits the rate, number and age of an HTTP server's connections, because libevent 2.1 does not.
 * The I/O thread owns the state.
 */
#include "endpoints/observe/http_limits.h"

#include "core/container.h"

#include <event2/bufferevent.h>

/* Each connection carries one request, so the accept rate also limits the I/O thread's work. */
enum { MAX_ACCEPTS_PER_SECOND = 50, MAX_AGE_SECONDS = 10 };

/* evhttp has no close notification, but it clears the callbacks of a finished connection. */
static bool is_closed(const struct http_client *client) {
    bufferevent_event_cb on_event = NULL;
    bufferevent_getcb(client->buffers, NULL, NULL, &on_event, NULL);
    return !on_event;
}

static void on_each_second(struct timer *timer) {
    struct http_limits *limits = CONTAINER_OF(timer, struct http_limits, next_second);
    for (size_t i = limits->count; i-- > 0;) {
        struct http_client *client = &limits->clients[i];
        if (++client->seconds > MAX_AGE_SECONDS)
            bufferevent_trigger_event(client->buffers, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
        if (is_closed(client)) {
            bufferevent_decref(client->buffers);
            *client = limits->clients[--limits->count];
        }
    }
    limits->accepted = 0;
    if (limits->count < MAX_HTTP_CONNECTIONS)
        evconnlistener_enable(limits->listener);
    timer_set(&limits->loop->timers, timer, clock_after_ms(MS_PER_SECOND));
}

static struct bufferevent *on_accept(struct event_base *base, void *argument) {
    struct http_limits *limits = argument;
    struct bufferevent *buffers = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    if (buffers && limits->count < MAX_HTTP_CONNECTIONS) {
        bufferevent_incref(buffers);
        limits->clients[limits->count++] = (struct http_client){buffers};
    }
    if (++limits->accepted >= MAX_ACCEPTS_PER_SECOND || limits->count == MAX_HTTP_CONNECTIONS)
        evconnlistener_disable(limits->listener);
    return buffers;
}

/* Probably out of file descriptors. Retrying at once would spin, so wait for the next second. */
static void on_accept_error(struct evconnlistener *listener, void *http) {
    evconnlistener_disable(listener);
}

void http_limits_open(struct http_limits *limits, struct loop *loop, struct evhttp *http,
                      struct evconnlistener *listener) {
    *limits = (struct http_limits){loop, listener, .next_second.expired = on_each_second};
    evconnlistener_set_error_cb(listener, on_accept_error);
    evhttp_set_bevcb(http, on_accept, limits);
    on_each_second(&limits->next_second);
}

void http_limits_close(struct http_limits *limits) {
    if (limits->loop)
        timer_clear(&limits->loop->timers, &limits->next_second);
    while (limits->count)
        bufferevent_decref(limits->clients[--limits->count].buffers);
}
