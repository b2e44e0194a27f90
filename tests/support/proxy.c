/* A TCP proxy on loopback. Its loop's thread owns everything but the URL. */
#include "support/proxy.h"

#include "core/loop.h"
#include "support/frame_filter.h"
#include "support/harness.h"
#include "support/loopback.h"
#include "transport/address.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/http.h>
#include <event2/listener.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

enum { URL_SIZE = 4096, MOST_HELD = 256 << 10 };

/* One socket of a connection. */
struct side {
    struct pair *pair;
    struct side *other;
    struct bufferevent *socket;
    enum proxy_direction direction; /* Of what is read from it. */
    bool ended;
    struct frame_stream frames;
};

struct pair {
    struct proxy *proxy;
    struct side client;
    struct side broker;
    bool is_half_open; /* The client's end is closed, and the broker has not been told. */
    LIST_ENTRY(pair) link;
};

struct proxy {
    struct loop loop;
    char url[URL_SIZE];
    struct addrinfo *broker;
    int port_holder; /* Keeps the port while nothing listens on it. */
    uint16_t port;
    struct evconnlistener *listener;
    LIST_HEAD(, pair) pairs;
    enum proxy_direction stalled;
    size_t split;
    struct frame_filter filter;
    struct proxy_counts counts;
};

static void pair_free(struct pair *pair) {
    pair->proxy->counts.open--;
    LIST_REMOVE(pair, link);
    if (!pair->is_half_open)
        bufferevent_free(pair->client.socket);
    evbuffer_free(pair->client.frames.unread);
    evbuffer_free(pair->broker.frames.unread);
    bufferevent_free(pair->broker.socket);
    free(pair);
}

static size_t unwritten(const struct side *side) {
    return evbuffer_get_length(bufferevent_get_output(side->socket));
}

static void regulate(struct side *side) {
    const struct proxy *proxy = side->pair->proxy;
    bufferevent_set_max_single_write(side->socket, proxy->split ? proxy->split : MOST_HELD);
    if (side->ended || (proxy->stalled & side->direction) || unwritten(side->other) >= MOST_HELD)
        bufferevent_disable(side->socket, EV_READ);
    else
        bufferevent_enable(side->socket, EV_READ);
}

static void on_input(struct bufferevent *socket, void *argument) {
    struct side *side = argument;
    struct proxy_counts *counts = &side->pair->proxy->counts;
    struct evbuffer *input = bufferevent_get_input(socket);
    *(side->direction == PROXY_TO_BROKER ? &counts->bytes_to_broker : &counts->bytes_to_client) +=
        evbuffer_get_length(input);
    frame_filter_pass(&side->pair->proxy->filter, &side->frames, input,
                      bufferevent_get_output(side->other->socket));
    regulate(side);
}

static void on_written(struct bufferevent *socket, void *argument) {
    struct side *side = argument;
    if (side->other->ended)
        pair_free(side->pair);
    else
        regulate(side->other);
}

static void on_event(struct bufferevent *socket, short what, void *argument) {
    struct side *side = argument;
    if (what & BEV_EVENT_CONNECTED)
        return;
    side->ended = true;
    if (side->other->ended || unwritten(side->other) == 0)
        pair_free(side->pair);
}

static void drop_input(struct bufferevent *socket, void *argument) {
    struct evbuffer *input = bufferevent_get_input(socket);
    evbuffer_drain(input, evbuffer_get_length(input));
}

static void close_client_end(struct pair *pair) {
    pair->is_half_open = true;
    bufferevent_free(pair->client.socket);
    bufferevent_setcb(pair->broker.socket, drop_input, NULL, NULL, NULL);
    bufferevent_enable(pair->broker.socket, EV_READ);
}

static void side_init(struct side *side, struct pair *pair, int descriptor,
                      enum proxy_direction direction) {
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    *side = (struct side){
        .pair = pair,
        .other = side == &pair->client ? &pair->broker : &pair->client,
        .socket = bufferevent_socket_new(pair->proxy->loop.base, descriptor, BEV_OPT_CLOSE_ON_FREE),
        .direction = direction,
        .frames = {.is_to_broker = direction == PROXY_TO_BROKER, .unread = evbuffer_new()},
    };
    ck_assert(side->socket && side->frames.unread);
    bufferevent_setcb(side->socket, on_input, on_written, on_event, side);
}

static void on_accept(struct evconnlistener *listener, int client, struct sockaddr *from, int size,
                      void *argument) {
    struct proxy *proxy = argument;
    const struct addrinfo *broker = proxy->broker;
    struct pair *pair = calloc(1, sizeof *pair);
    ck_assert_ptr_nonnull(pair);
    pair->proxy = proxy;
    proxy->counts.accepted++;
    proxy->counts.open++;
    LIST_INSERT_HEAD(&proxy->pairs, pair, link);
    side_init(&pair->client, pair, client, PROXY_TO_BROKER);
    side_init(&pair->broker, pair,
              socket(broker->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
              PROXY_TO_CLIENT);
    regulate(&pair->client);
    regulate(&pair->broker);
    if (bufferevent_socket_connect(pair->broker.socket, broker->ai_addr, (int)broker->ai_addrlen))
        pair_free(pair);
}

/* What another thread asks of the proxy's. */
struct order {
    struct proxy *proxy;
    enum {
        ORDER_CUT,
        ORDER_CUT_UNNOTICED,
        ORDER_NOTICE,
        ORDER_REPORT,
        ORDER_HIDE_REPLICAS,
        ORDER_REFUSE,
        ORDER_LISTEN,
        ORDER_STALL,
        ORDER_SPLIT,
        ORDER_COUNT
    } kind;
    enum proxy_direction stalled;
    size_t split;
    size_t replicas;
    void (*on_queue)(const char *name);
    struct proxy_counts counts;
};

static void start_listening(struct proxy *proxy) {
    const struct sockaddr_in address = loopback_address(proxy->port);
    proxy->listener =
        evconnlistener_new_bind(proxy->loop.base, on_accept, proxy,
                                LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                                -1, (const struct sockaddr *)&address, sizeof address);
    ck_assert_ptr_nonnull(proxy->listener);
}

static void apply_to_pair(const struct order *order, struct pair *pair) {
    if (order->kind == (pair->is_half_open ? ORDER_NOTICE : ORDER_CUT)) {
        pair_free(pair);
    } else if (!pair->is_half_open && order->kind == ORDER_CUT_UNNOTICED) {
        close_client_end(pair);
    } else if (!pair->is_half_open) {
        regulate(&pair->client);
        regulate(&pair->broker);
    }
}

static void obey(void *argument) {
    struct order *order = argument;
    struct proxy *proxy = order->proxy;
    if (order->kind == ORDER_LISTEN && !proxy->listener)
        start_listening(proxy);
    if (order->kind == ORDER_REFUSE && proxy->listener) {
        evconnlistener_free(proxy->listener);
        proxy->listener = NULL;
    }
    if (order->kind == ORDER_STALL)
        proxy->stalled = order->stalled;
    if (order->kind == ORDER_SPLIT)
        proxy->split = order->split;
    if (order->kind == ORDER_REPORT)
        proxy->filter.on_queue = order->on_queue;
    if (order->kind == ORDER_HIDE_REPLICAS) {
        proxy->filter.rewrites = true;
        proxy->filter.replicas_to_hide = order->replicas;
    }
    for (struct pair *pair = LIST_FIRST(&proxy->pairs), *next = NULL; pair; pair = next) {
        next = LIST_NEXT(pair, link);
        apply_to_pair(order, pair);
    }
    order->counts = proxy->counts;
    order->counts.cancels = proxy->filter.cancels;
}

static struct proxy_counts give(struct order order) {
    ck_assert(loop_call(&order.proxy->loop, obey, &order));
    return order.counts;
}

void proxy_cut(struct proxy *proxy) {
    give((struct order){proxy, ORDER_CUT});
}

void proxy_cut_unnoticed(struct proxy *proxy) {
    give((struct order){proxy, ORDER_CUT_UNNOTICED});
}

void proxy_notice(struct proxy *proxy) {
    give((struct order){proxy, ORDER_NOTICE});
}

void proxy_report_queues(struct proxy *proxy, void (*on_queue)(const char *name)) {
    give((struct order){proxy, ORDER_REPORT, .on_queue = on_queue});
}

void proxy_hide_replicas(struct proxy *proxy, size_t count) {
    give((struct order){proxy, ORDER_HIDE_REPLICAS, .replicas = count});
}

void proxy_refuse(struct proxy *proxy, bool refuse) {
    give((struct order){proxy, refuse ? ORDER_REFUSE : ORDER_LISTEN});
}

void proxy_stall(struct proxy *proxy, enum proxy_direction stalled) {
    give((struct order){proxy, ORDER_STALL, .stalled = stalled});
}

void proxy_split(struct proxy *proxy, size_t size) {
    give((struct order){proxy, ORDER_SPLIT, .split = size});
}

struct proxy_counts proxy_counts(struct proxy *proxy) {
    return give((struct order){proxy, ORDER_COUNT});
}

const char *proxy_url(const struct proxy *proxy) {
    return proxy->url;
}

static void find_broker(struct proxy *proxy, const char *url) {
    struct address address;
    warren_error error;
    assert_ok(address_parse(url, &address, &error), &error);
    char port[sizeof "65535"];
    text_format(port, sizeof port, "%u", address.port);
    const struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    ck_assert_int_eq(getaddrinfo(address.host, port, &hints, &proxy->broker), 0);
    address_free(&address);
}

static void write_url(struct proxy *proxy, const char *url) {
    struct evhttp_uri *uri = evhttp_uri_parse(url);
    ck_assert_ptr_nonnull(uri);
    evhttp_uri_set_host(uri, "127.0.0.1");
    evhttp_uri_set_port(uri, proxy->port);
    ck_assert_ptr_nonnull(evhttp_uri_join(uri, proxy->url, sizeof proxy->url));
    evhttp_uri_free(uri);
}

struct proxy *proxy_open(const char *url) {
    struct proxy *proxy = calloc(1, sizeof *proxy);
    ck_assert_ptr_nonnull(proxy);
    proxy->port_holder = loopback_bind(SOCK_STREAM, &proxy->port);
    setsockopt(proxy->port_holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    find_broker(proxy, url);
    write_url(proxy, url);
    warren_error error;
    assert_ok(loop_start(&proxy->loop, &error), &error);
    proxy_refuse(proxy, false);
    return proxy;
}

void proxy_close(struct proxy *proxy) {
    proxy_refuse(proxy, true);
    proxy_cut(proxy);
    proxy_notice(proxy);
    loop_stop(&proxy->loop);
    loop_destroy(&proxy->loop);
    close(proxy->port_holder);
    freeaddrinfo(proxy->broker);
    free(proxy);
}
