/* A TCP proxy on loopback that makes the network fail on demand. It runs on a thread of its own.
 * Any thread may call these, and each has taken effect when it returns. */
#ifndef SUPPORT_PROXY_H
#define SUPPORT_PROXY_H

#include <stdbool.h>
#include <stddef.h>

struct proxy;

enum proxy_direction { PROXY_NEITHER, PROXY_TO_BROKER, PROXY_TO_CLIENT, PROXY_BOTH };

/* Stands in front of the broker at `url`, such as test_url(ON_RABBITMQ). */
struct proxy *proxy_open(const char *url);
void proxy_close(struct proxy *proxy);

/* Borrowed: the broker's URL with the proxy's host and port. */
const char *proxy_url(const struct proxy *proxy);

/* Closes every connection, dropping what was on its way. New ones are still accepted. */
void proxy_cut(struct proxy *proxy);

/* Closes only the clients' ends. The broker keeps its ends, and what it sends there is dropped,
 * until proxy_notice closes them too. */
void proxy_cut_unnoticed(struct proxy *proxy);
void proxy_notice(struct proxy *proxy);

/* While it refuses, the port is closed to new connections. Those that exist go on. */
void proxy_refuse(struct proxy *proxy, bool refuse);

/* Holds back what flows that way, its end included, on present and later connections. Nothing is
 * lost: PROXY_NEITHER lets it all flow again. */
void proxy_stall(struct proxy *proxy, enum proxy_direction stalled);

/* Passes bytes on in writes of at most `size`, both ways. 0 ends that. */
void proxy_split(struct proxy *proxy, size_t size);

/* Has the proxy's thread report the name in each queue.declare, and count `cancels`. Call it before
 * the first connection, and not for TLS. */
void proxy_report_queues(struct proxy *proxy, void (*on_queue)(const char *name));

/* Has the next `count` consumers of streams refused as RabbitMQ refuses them until a stream's
 * replica runs. Call it before the first connection, and not for TLS. */
void proxy_hide_replicas(struct proxy *proxy, size_t count);

struct proxy_counts {
    long accepted; /* Connections so far, */
    long open;     /* and now. */
    size_t bytes_to_broker;
    size_t bytes_to_client;
    long cancels; /* The broker's basic.cancel-ok frames. */
};

struct proxy_counts proxy_counts(struct proxy *proxy);

#endif
