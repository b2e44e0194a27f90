/* Calls getaddrinfo. A lookup's own thread writes its result, and then the loops read it. */
#include "transport/amqp/lookup.h"

#include "core/container.h"
#include "core/error.h"
#include "core/text.h"

#include <errno.h>
#include <netdb.h>
#include <resolv.h>

enum { QUERY_TIMEOUT_SECONDS = 1, QUERY_ATTEMPTS = 4 };

struct lookup {
    struct blocking_call call;
    char host[NAME_SIZE];
    uint16_t port;
    int status;  /* 0, or an EAI_ error. */
    int failure; /* The errno value that getaddrinfo left. */
    struct host_addresses found;
};

static int resolve(const char *host, uint16_t port, int flags, struct host_addresses *found) {
    char service[sizeof "65535"];
    text_format(service, sizeof service, "%u", port);
    const struct addrinfo hints = {.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *list = NULL;
    const int status = getaddrinfo(host, service, &hints, &list);
    if (status != 0)
        return status;
    found->count = 0;
    for (const struct addrinfo *entry = list; entry; entry = entry->ai_next)
        if (found->count < LENGTH_OF(found->at) && entry->ai_addrlen <= sizeof *found->at)
            memcpy(&found->at[found->count++], entry->ai_addr, entry->ai_addrlen);
    freeaddrinfo(list);
    return 0;
}

bool lookup_numeric(const char *host, uint16_t port, struct host_addresses *found) {
    return resolve(host, port, AI_NUMERICHOST, found) == 0;
}

/*
 * The resolver's default timeout of 5 s is all that an attempt to connect has, so one lost packet
 * or a dead first server would fail it. Another timeout in resolv.conf is somebody's choice, and
 * stays. `_res` belongs to this thread.
 */
static void shorten_default_timeout(void) {
    if (res_init() != 0 || _res.retrans != RES_TIMEOUT)
        return;
    _res.retrans = QUERY_TIMEOUT_SECONDS;
    if (_res.retry == RES_DFLRETRY)
        _res.retry = QUERY_ATTEMPTS;
}

static void run(struct blocking_call *call) {
    struct lookup *lookup = CONTAINER_OF(call, struct lookup, call);
    shorten_default_timeout();
    errno = 0;
    lookup->status = resolve(lookup->host, lookup->port, 0, &lookup->found);
    /* When glibc gets no socket for its query, it returns EAI_SYSTEM and restores errno. */
    lookup->failure = lookup->status == EAI_SYSTEM && errno == 0 ? EMFILE : errno;
}

static const struct lookup *lookup_of(const struct blocking_call *call) {
    return CONTAINER_OF(call, const struct lookup, call);
}

static bool is_same(const struct blocking_call *call, const struct blocking_call *other) {
    return lookup_of(call)->port == lookup_of(other)->port &&
           strcmp(lookup_of(call)->host, lookup_of(other)->host) == 0;
}

static void destroy(struct blocking_call *call) {
    free(CONTAINER_OF(call, struct lookup, call));
}

struct blocking_wait *lookup_start(struct loop *loop, const char *host, uint16_t port,
                                   blocking_call_done *done, void *owner, warren_error *error) {
    static const struct blocking_call_type type = {"warren-lookup", is_same, run, destroy};
    struct lookup *lookup = allocate(sizeof *lookup, error);
    if (!lookup)
        return NULL;
    *lookup = (struct lookup){.call.type = &type, .port = port};
    text_format(lookup->host, sizeof lookup->host, "%s", host);
    return blocking_call_start(&lookup->call, loop, done, owner, error);
}

bool lookup_result(const struct blocking_call *call, struct host_addresses *found,
                   warren_error *error) {
    const struct lookup *lookup = lookup_of(call);
    if (lookup->status == 0) {
        *found = lookup->found;
        return true;
    }
    /* A resolver that cannot open its files or a socket may report that the name is unknown. */
    if (lookup->status == EAI_SYSTEM || lookup->failure == EMFILE || lookup->failure == ENFILE)
        error_from_errno(error, WARREN_UNREACHABLE, lookup->failure);
    else if (lookup->status == EAI_NONAME || lookup->status == EAI_NODATA)
        return error_set(error, WARREN_UNREACHABLE, "no such host");
    else
        error_set(error, WARREN_UNREACHABLE, "%s", gai_strerror(lookup->status));
    return error_prefix(error, "the name lookup failed");
}
