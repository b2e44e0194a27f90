/*
 * The monitor: an HTTP server for metrics and health checks. Any thread opens and closes it, and
 * the I/O thread owns it in between.
 */
#include "core/error.h"
#include "endpoints/observe/http_limits.h"
#include "endpoints/observe/pages.h"
#include "endpoints/observe/telemetry.h"

#include <errno.h>
#include <netdb.h>
#include <unistd.h>
#include <warren/monitor.h>

#define DEFAULT_HOST "127.0.0.1"

enum {
    DEFAULT_PORT = 9464,
    MAX_HEADER_BYTES = 16384,
    IDLE_TIMEOUT_SECONDS = 5,
};

struct warren_monitor {
    struct handle handle; /* In the node's list of handles. */
    struct telemetry *telemetry;
    unsigned port;
    int socket; /* -1 once libevent's listener owns it. */
    struct work start;
    struct evhttp *http;
    struct http_limits limits;
};

/* ---- Connections ---- */

static void start_serving(struct work *work) {
    warren_monitor *monitor = CONTAINER_OF(work, warren_monitor, start);
    warren_node *node = monitor->telemetry->node;
    monitor->http = evhttp_new(node->loop.base);
    struct evconnlistener *listener =
        evconnlistener_new(node->loop.base, NULL, NULL,
                           LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, monitor->socket);
    if (listener)
        monitor->socket = -1;
    if (!monitor->http || !listener || !evhttp_bind_listener(monitor->http, listener)) {
        if (listener)
            evconnlistener_free(listener);
        log_write(&node->log, WARREN_LOG_ERROR, NULL, "the monitor cannot serve: out of memory");
        return;
    }
    evhttp_set_allowed_methods(monitor->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD);
    evhttp_set_max_headers_size(monitor->http, MAX_HEADER_BYTES);
    evhttp_set_max_body_size(monitor->http, 0);
    evhttp_set_timeout(monitor->http, IDLE_TIMEOUT_SECONDS);
    evhttp_set_gencb(monitor->http, pages_serve, monitor->telemetry);
    http_limits_open(&monitor->limits, &node->loop, monitor->http, listener);
}

static void stop_serving(void *argument) {
    warren_monitor *monitor = argument;
    http_limits_close(&monitor->limits);
    if (monitor->http)
        evhttp_free(monitor->http);
}

/* ---- Opening and closing ---- */

static void start(struct handle *handle) {
    warren_monitor *monitor = CONTAINER_OF(handle, warren_monitor, handle);
    loop_post(&monitor->telemetry->node->loop, &monitor->start);
}

static void destroy(warren_monitor *monitor) {
    if (monitor->socket >= 0)
        close(monitor->socket);
    node_release(monitor->telemetry->node);
    free(monitor);
}

static void take_close_step(struct handle *handle, enum close_step step, instant deadline) {
    warren_monitor *monitor = CONTAINER_OF(handle, warren_monitor, handle);
    if (step == CLOSE_FINISH)
        loop_call(&monitor->telemetry->node->loop, stop_serving, monitor);
    else if (step == CLOSE_FREE)
        destroy(monitor);
}

static bool listen_at(warren_monitor *monitor, const struct addrinfo *address,
                      warren_error *error) {
    union {
        struct sockaddr any;
        struct sockaddr_in ipv4;
        struct sockaddr_in6 ipv6;
    } bound = {.ipv6 = {0}};
    socklen_t size = sizeof bound;
    monitor->socket = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (monitor->socket < 0 || evutil_make_listen_socket_reuseable(monitor->socket) != 0 ||
        bind(monitor->socket, address->ai_addr, address->ai_addrlen) != 0 ||
        listen(monitor->socket, SOMAXCONN) != 0 ||
        getsockname(monitor->socket, &bound.any, &size) != 0)
        return error_from_errno(error, errno == EADDRINUSE ? WARREN_CONFLICT : WARREN_INVALID,
                                errno);
    monitor->port =
        ntohs(address->ai_family == AF_INET ? bound.ipv4.sin_port : bound.ipv6.sin6_port);
    return true;
}

static bool open_socket(warren_monitor *monitor, const warren_monitor_options *options,
                        warren_error *error) {
    if (options->port > UINT16_MAX)
        return error_set(error, WARREN_INVALID, "the port is %u; the most is %d", options->port,
                         UINT16_MAX);
    if (options->port && options->any_port)
        return error_set(error, WARREN_INVALID, "give either a port or any_port");
    const char *host = options->host && *options->host ? options->host : DEFAULT_HOST;
    char port[sizeof "65535"];
    text_format(port, sizeof port, "%u",
                options->port || options->any_port ? options->port : DEFAULT_PORT);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    const int status = getaddrinfo(host, port, &hints, &found);
    const bool is_open = status ? error_set(error, WARREN_INVALID, "%s", gai_strerror(status))
                                : listen_at(monitor, found, error);
    if (!status)
        freeaddrinfo(found);
    return is_open || error_prefix(error, "cannot listen on %s port %s", host, port);
}

warren_monitor *warren_monitor_open(warren_node *node, const warren_monitor_options *options,
                                    warren_error *error) {
    static const warren_monitor_options defaults;
    options = options ? options : &defaults;
    if (!handle_given(node, "node", error) || !options_known(options, error))
        return NULL;
    struct telemetry *telemetry = telemetry_of(node, error);
    warren_monitor *monitor = telemetry ? allocate(sizeof *monitor, error) : NULL;
    if (!monitor)
        return NULL;
    node_ref(node);
    *monitor = (warren_monitor){
        .handle = {.start = start, .close = take_close_step},
        .telemetry = telemetry,
        .socket = -1,
        .start.run = start_serving,
    };
    if (open_socket(monitor, options, error) && node_join(node, &monitor->handle, error))
        return monitor;
    destroy(monitor);
    return NULL;
}

unsigned warren_monitor_port(const warren_monitor *monitor) {
    return monitor ? monitor->port : 0;
}

void warren_monitor_close(warren_monitor *monitor) {
    if (!monitor || !node_is_usable(monitor->telemetry->node, NULL))
        return;
    warren_node *node = node_ref(monitor->telemetry->node);
    /* Make a concurrent close of the node wait, because this close needs the I/O thread. */
    if (wait_group_enter(&node->departures)) {
        node_pin(node);
        handle_list_close_one(&node->handles, &monitor->handle, 0);
        wait_group_leave(&node->departures);
        node_unpin(node);
    }
    node_release(node);
}
