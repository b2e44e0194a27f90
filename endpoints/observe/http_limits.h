/* Bounds the connections of an HTTP server in rate, number and age, none of which libevent 2.1
 * does. The I/O thread owns it. */
#ifndef ENDPOINTS_OBSERVE_HTTP_LIMITS_H
#define ENDPOINTS_OBSERVE_HTTP_LIMITS_H

#include "core/loop.h"

#include <event2/http.h>
#include <event2/listener.h>

enum { MOST_HTTP_CONNECTIONS = 128 };

struct http_limits {
    struct loop *loop;
    struct evconnlistener *listener;
    struct timer next_second;
    unsigned newcomers; /* In this second. */
    size_t count;
    struct http_client {
        struct bufferevent *buffers; /* A reference of our own. */
        unsigned seconds;
    } present[MOST_HTTP_CONNECTIONS];
};

/* `listener` is bound to `http`. */
void http_limits_open(struct http_limits *limits, struct loop *loop, struct evhttp *http,
                      struct evconnlistener *listener);

/* Also for one that is zeros. */
void http_limits_close(struct http_limits *limits);

#endif
