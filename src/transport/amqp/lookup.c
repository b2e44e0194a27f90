/* Resolves a host name with libevent's evdns. The loop's thread owns a lookup. */
#include "transport/amqp/lookup.h"

#include "core/text.h"

#include <event2/dns.h>
#include <event2/event.h>
#include <stdlib.h>

/* Each lookup has its own resolver, so that a reconnect uses the system's current DNS settings. */
struct lookup {
    struct evdns_base *resolver;
    struct evdns_getaddrinfo_request *request;
    struct event *free_later;
    lookup_callback *callback; /* NULL once it is cancelled. */
    void *owner;
};

static void lookup_free(struct lookup *lookup) {
    if (lookup->resolver)
        evdns_base_free(lookup->resolver, false);
    if (lookup->free_later)
        event_free(lookup->free_later);
    free(lookup);
}

static void on_free_later(evutil_socket_t descriptor, short what, void *lookup) {
    lookup_free(lookup);
}

static void on_answer(int status, struct evutil_addrinfo *found, void *argument) {
    struct lookup *lookup = argument;
    /* Free the lookup later: evdns may have queued callbacks that still use the resolver. */
    event_active(lookup->free_later, EV_TIMEOUT, 0);
    if (lookup->callback)
        lookup->callback(status, found, lookup->owner);
    else if (found)
        evutil_freeaddrinfo(found);
}

/*
 * evdns tries the name servers in turn. Once A or AAAA is answered, it waits only 3 s for the
 * other, so its default timeout of 5 s would never get past a dead server. The limits are high
 * because evdns writes to standard error when it gives up on a server. The dialer's owner enforces
 * the real deadline.
 */
static void set_retry_options(struct evdns_base *resolver) {
    evdns_base_set_option(resolver, "timeout", "5e-1"); /* "0.5" would depend on the locale. */
    evdns_base_set_option(resolver, "attempts", "255");
    evdns_base_set_option(resolver, "max-timeouts", "255");
}

static struct lookup *lookup_new(struct loop *loop, const char *resolver_file) {
    struct lookup *lookup = calloc(1, sizeof *lookup);
    if (!lookup)
        return NULL;
    lookup->free_later = event_new(loop->base, -1, 0, on_free_later, lookup);
    lookup->resolver = evdns_base_new(loop->base, 0);
    if (!lookup->free_later || !lookup->resolver) {
        lookup_free(lookup);
        return NULL;
    }
    /* If the file is missing, evdns still uses /etc/hosts and a name server on localhost. */
    evdns_base_resolv_conf_parse(lookup->resolver, DNS_OPTIONS_ALL, resolver_file);
    set_retry_options(lookup->resolver);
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
