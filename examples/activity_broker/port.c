/* A listening port whose connections are bufferevents. The main thread owns it. */
#include "port.h"

#include <err.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>

static void on_accepted(struct evconnlistener *listener, evutil_socket_t descriptor,
                        struct sockaddr *address, int size, void *argument) {
    struct port *port = argument;
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    struct bufferevent *connection = bufferevent_socket_new(evconnlistener_get_base(listener),
                                                            descriptor, BEV_OPT_CLOSE_ON_FREE);
    if (connection && port->accept(connection, port->state))
        return;
    warnx("no memory for a connection");
    if (connection)
        bufferevent_free(connection);
    else
        evutil_closesocket(descriptor);
}

/* Probably out of file descriptors. Retrying at once would spin, so wait a second. */
static void on_failed(struct evconnlistener *listener, void *argument) {
    struct port *port = argument;
    warn("cannot accept %s", port->purpose);
    evconnlistener_disable(listener);
    evtimer_add(port->retry_timer, &(struct timeval){.tv_sec = 1});
}

static void on_retry_timer(evutil_socket_t descriptor, short what, void *port) {
    evconnlistener_enable(((struct port *)port)->listener);
}

static void announce(const struct port *port, const char *host) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    char service[NI_MAXSERV] = "";
    if (getsockname(evconnlistener_get_fd(port->listener), (struct sockaddr *)&address, &size) == 0)
        getnameinfo((struct sockaddr *)&address, size, NULL, 0, service, sizeof service,
                    NI_NUMERICSERV);
    warnx("listening for %s on %s port %s", port->purpose, host, service);
}

bool port_open(struct port *port, struct event_base *base, const char *host, unsigned number) {
    char service[NI_MAXSERV];
    snprintf(service, sizeof service, "%u", number);
    struct addrinfo *found = NULL;
    const int failure =
        getaddrinfo(host, service, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (failure) {
        warnx("cannot listen on \"%s\": %s", host, gai_strerror(failure));
        return false;
    }
    port->retry_timer = evtimer_new(base, on_retry_timer, port);
    port->listener = evconnlistener_new_bind(
        base, on_accepted, port, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
        SOMAXCONN, found->ai_addr, (int)found->ai_addrlen);
    const bool is_open = port->listener && port->retry_timer;
    if (is_open) {
        evconnlistener_set_error_cb(port->listener, on_failed);
        announce(port, host);
    } else {
        warn("cannot listen for %s on %s port %u", port->purpose, host, number);
    }
    freeaddrinfo(found);
    return is_open;
}

void port_close(struct port *port) {
    if (port->listener)
        evconnlistener_free(port->listener);
    if (port->retry_timer)
        event_free(port->retry_timer);
}

size_t line_size(struct evbuffer *input) {
    return (size_t)(evbuffer_search_eol(input, NULL, NULL, EVBUFFER_EOL_LF).pos + 1);
}
