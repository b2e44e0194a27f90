/* A listening port whose connections are bufferevents. The main thread owns it. */
#ifndef ACTIVITY_PORT_H
#define ACTIVITY_PORT_H

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdbool.h>

/* Zero it and set the first three fields. */
struct port {
    const char *purpose;
    /* Takes ownership of the connection, or returns false if out of memory. */
    bool (*accept)(struct bufferevent *connection, void *state);
    void *state;
    struct evconnlistener *listener;
    struct event *retry_timer;
};

/* Prints where it listens, or an error. Call port_close in either case. */
bool port_open(struct port *port, struct event_base *base, const char *host, unsigned number);
void port_close(struct port *port);

/* Returns the size of the first line with its line end, or 0 if it is incomplete. */
size_t line_size(struct evbuffer *input);

#endif
