/*
 * Limits the rate, number and age of an HTTP server's connections, because libevent 2.1 does not.
 * The I/O thread owns the state.
 */
#ifndef ENDPOINTS_OBSERVE_HTTP_LIMITS_H
#define ENDPOINTS_OBSERVE_HTTP_LIMITS_H

#include "core/loop.h"

#include <event2/http.h>
#include <event2/listener.h>

enum { MAX_HTTP_CONNECTIONS = 128 };

struct http_limits {
    struct loop *loop;
    struct evconnlistener *listener;
    struct timer next_second;
    unsigned accepted; /* Connections accepted in the current second. */
    size_t count;
    struct http_client {
        struct bufferevent *buffers; /* This struct holds a reference. */
        unsigned seconds;
    } clients[MAX_HTTP_CONNECTIONS];
};

/* `listener` must already be bound to `http`. */
void http_limits_open(struct http_limits *limits, struct loop *loop, struct evhttp *http,
                      struct evconnlistener *listener);

/* A zeroed struct is allowed. */
void http_limits_close(struct http_limits *limits);

#endif
