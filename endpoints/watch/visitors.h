/* Bounds the connections of an HTTP server in rate, number and age, none of which libevent 2.1
 * does. The I/O thread owns it. */
#ifndef ENDPOINTS_WATCH_VISITORS_H
#define ENDPOINTS_WATCH_VISITORS_H

#include "core/loop.h"

#include <event2/http.h>
#include <event2/listener.h>

enum { MOST_VISITORS = 128 };

struct visitors {
    struct loop *loop;
    struct evconnlistener *listener;
    struct alarm next_second;
    unsigned newcomers; /* In this second. */
    size_t count;
    struct visitor {
        struct bufferevent *buffers; /* A reference of our own. */
        unsigned seconds;
    } present[MOST_VISITORS];
};

/* `listener` is bound to `http`. */
void visitors_open(struct visitors *visitors, struct loop *loop, struct evhttp *http,
                   struct evconnlistener *listener);

/* Also for one that is zeros. */
void visitors_close(struct visitors *visitors);

#endif
