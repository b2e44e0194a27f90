/* Finds a host's addresses with evdns. The loop's thread owns a lookup. */
#include "transport/amqp/lookup.h"

#include "core/text.h"

#include <event2/dns.h>
#include <event2/event.h>
#include <stdlib.h>

/* Each lookup has its own resolver, so that a reconnect sees the system's settings of the day. */
struct lookup {
    struct evdns_base *resolver;
    struct evdns_getaddrinfo_request *request;
    struct event *end;
    lookup_callback *callback; /* NULL once it is cancelled. */
    void *owner;
};

static void lookup_free(struct lookup *lookup) {
    if (lookup->resolver)
        evdns_base_free(lookup->resolver, false);
    if (lookup->end)
        event_free(lookup->end);
    free(lookup);
}

static void on_end(evutil_socket_t descriptor, short what, void *lookup) {
    lookup_free(lookup);
}

static void on_answer(int status, struct evutil_addrinfo *found, void *argument) {
    struct lookup *lookup = argument;
    /* evdns may have queued callbacks that use the resolver. This goes behind them. */
    event_active(lookup->end, EV_TIMEOUT, 0);
    if (lookup->callback)
        lookup->callback(status, found, lookup->owner);
    else if (found)
        evutil_freeaddrinfo(found);
}

/* evdns asks the servers in turn, and 3 s after one kind of address is answered it gives up on the
 * other. Its own pause of 5 s would never get past a dead server. The dialer's owner has the
 * deadline, so evdns need not give up on a server, which it would announce on standard error. */
static void retry_briskly(struct evdns_base *resolver) {
    evdns_base_set_option(resolver, "timeout", "5e-1"); /* A point would depend on the locale. */
    evdns_base_set_option(resolver, "attempts", "255");
    evdns_base_set_option(resolver, "max-timeouts", "255");
}

static struct lookup *lookup_new(struct loop *loop, const char *resolver_file) {
    struct lookup *lookup = calloc(1, sizeof *lookup);
    if (!lookup)
        return NULL;
    lookup->end = event_new(loop->base, -1, 0, on_end, lookup);
    lookup->resolver = evdns_base_new(loop->base, 0);
    if (!lookup->end || !lookup->resolver) {
        lookup_free(lookup);
        return NULL;
    }
    /* If the file is missing, /etc/hosts and a name server on this machine still serve. */
    evdns_base_resolv_conf_parse(lookup->resolver, DNS_OPTIONS_ALL, resolver_file);
    retry_briskly(lookup->resolver);
    return lookup;
}

struct lookup *lookup_start(struct loop *loop, const char *resolver_file, const char *host,
                            uint16_t port, lookup_callback *callback, void *owner) {
    char service[sizeof "65535"];
    text_format(service, sizeof service, "%u", port);
    struct evutil_addrinfo hints = {.ai_flags = EVUTIL_AI_NUMERICHOST | EVUTIL_AI_NUMERICSERV,
                                    .ai_socktype = SOCK_STREAM,
                                    .ai_protocol = IPPROTO_TCP};
    struct evutil_addrinfo *found = NULL;
    if (evutil_getaddrinfo(host, service, &hints, &found) == 0) {
        callback(0, found, owner);
        return NULL;
    }
    struct lookup *lookup = lookup_new(loop, resolver_file);
    if (!lookup) {
        callback(EVUTIL_EAI_MEMORY, NULL, owner);
        return NULL;
    }
    lookup->callback = callback;
    lookup->owner = owner;
    hints.ai_flags = EVUTIL_AI_NUMERICSERV;
    lookup->request = evdns_getaddrinfo(lookup->resolver, host, service, &hints, on_answer, lookup);
    return lookup->request ? lookup : NULL;
}

void lookup_cancel(struct lookup *lookup) {
    lookup->callback = NULL;
    evdns_getaddrinfo_cancel(lookup->request);
}
