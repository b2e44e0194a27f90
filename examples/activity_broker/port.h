/* A listening port whose connections are bufferevents. The main thread owns it. */
#ifndef ACTIVITY_PORT_H
#define ACTIVITY_PORT_H

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdbool.h>

/* Fill in the first three. */
struct port {
    const char *purpose;
    /* Takes the connection, unless it returns false for want of memory. */
    bool (*accept)(struct bufferevent *connection, void *state);
    void *state;
    struct evconnlistener *listener;
    struct event *rest;
};

/* Says where it listens, or why it cannot. Either way port_close undoes it. */
bool port_open(struct port *port, struct event_base *base, const char *host, unsigned number);
void port_close(struct port *port);

/* The size of the first line with its end, or 0 if it is not all there. */
size_t line_size(struct evbuffer *input);

#endif
