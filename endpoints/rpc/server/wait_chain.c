/* Writes and reads the header that lists the calls which wait for a request. Any thread. */
#include "endpoints/rpc/server/wait_chain.h"

#include "core/error.h"
#include "core/headers.h"
#include "endpoints/rpc/server/process_services.h"

#include <string.h>

#define KEY_CALL "call"
#define KEY_BLOCKED "blocked"
#define KEY_SERVES "serves"
#define KEY_QUEUE "queue"
#define KEY_PREFETCH "prefetch"

static const struct field *items_of(const struct field *field) {
    return field && field->kind == FIELD_LIST ? field->items : NULL;
}

static const struct field *member_of(const struct field *table, const char *name) {
    return table && table->kind == FIELD_TABLE ? field_find(table->items, name) : NULL;
}

const struct field *wait_chain_of(const warren_message *request) {
    return items_of(field_find(request->headers, HEADER_WAITING));
}

const struct field *wait_chain_behind(warren_conversation *conversation) {
    const struct delivery *delivery = delivery_behind(conversation);
    return delivery && !delivery->is_settled ? wait_chain_of(delivery->arrived) : NULL;
}

/* ---- Writing ---- */

static struct field text_member(const char *name, const char *text, struct field *next) {
    return (struct field){next, name, FIELD_TEXT, .size = (uint32_t)strlen(text), .text = text};
}

static struct field integer_member(const char *name, int64_t value, struct field *next) {
    return (struct field){next, name, FIELD_INTEGER, .integer = value};
}

struct served {
    struct arena arena;
    struct field list;
    bool is_out_of_memory;
};

static void add_served(const warren_listener *listener, void *state) {
    struct served *served = state;
    if (listener->is_paused)
        return;
    struct field prefetch = integer_member(KEY_PREFETCH, listener->consumer.prefetch, NULL);
    struct field queue = text_member(KEY_QUEUE, listener->consumer.queue, &prefetch);
    struct field *item =
        field_copy(&served->arena, &(struct field){.kind = FIELD_TABLE, .items = &queue});
    if (!item) {
        served->is_out_of_memory = true;
        return;
    }
    item->next = served->list.items;
    served->list.items = item;
}

/* A basic server is not in a process's list. Its thread serves only the request at hand. */
static void list_served(warren_process *process, struct served *served) {
    const struct delivery *delivery = delivery_behind(warren_conversation_current());
    if (!process->is_basic)
        process_services_visit(process, add_served, served);
    else if (delivery && delivery->listener->process == process &&
             delivery->listener->type->requests)
        add_served(delivery->listener, served);
}

void wait_chain_write(warren_message *request, const struct wait_chain_link *link,
                      const struct field *earlier) {
    struct served served = {.list = {.name = KEY_SERVES, .kind = FIELD_LIST}};
    if (link->blocked)
        list_served(link->blocked, &served);
    char name[2 * NAME_SIZE];
    text_format(name, sizeof name, "%s.%s", link->service, link->operation);
    struct field token =
        integer_member(KEY_BLOCKED, link->token, served.list.items ? &served.list : NULL);
    struct field call = text_member(KEY_CALL, name, link->blocked ? &token : NULL);
    struct field newest = {.next = (struct field *)earlier, .kind = FIELD_TABLE, .items = &call};
    message_set_field(
        request, &(struct field){.name = HEADER_WAITING, .kind = FIELD_LIST, .items = &newest});
    if (served.is_out_of_memory)
        message_set_fault(request, WARREN_NO_RESOURCE, "out of memory");
    arena_free(&served.arena);
}

/* ---- Reading ---- */

static bool has_token(const struct field *link, int64_t token) {
    int64_t found = 0;
    return token && field_integer(member_of(link, KEY_BLOCKED), &found) && found == token;
}

bool wait_chain_has_token(const struct field *chain, int64_t token) {
    while (chain && !has_token(chain, token))
        chain = chain->next;
    return chain != NULL;
}

/* Adds the link's blocked consumers of `queue` to `workers`. Returns whether it has any. */
static bool count_workers(const struct field *link, const char *queue,
                          struct blocked_workers *workers) {
    const unsigned before = workers->count;
    for (const struct field *item = items_of(member_of(link, KEY_SERVES)); item;
         item = item->next) {
        const char *name = field_text(member_of(item, KEY_QUEUE));
        int64_t prefetch = 0;
        if (!name || strcmp(name, queue) != 0 ||
            !field_integer(member_of(item, KEY_PREFETCH), &prefetch))
            continue;
        workers->count++;
        if (prefetch > workers->most_prefetch)
            workers->most_prefetch = (unsigned)prefetch;
    }
    return workers->count > before;
}

struct blocked_workers wait_chain_blocked_workers(const struct field *chain, const char *queue) {
    struct blocked_workers workers = {0};
    for (; chain; chain = chain->next)
        count_workers(chain, queue, &workers);
    return workers;
}

json_t *wait_chain_list_tokens(const struct field *chain) {
    json_t *tokens = json_array();
    for (int64_t token = 0; chain; chain = chain->next)
        if (field_integer(member_of(chain, KEY_BLOCKED), &token))
            json_array_append_new(tokens, json_integer(token));
    return tokens;
}

json_t *wait_chain_list_queues(const struct field *chain) {
    json_t *queues = json_object();
    for (; chain; chain = chain->next)
        for (const struct field *item = items_of(member_of(chain, KEY_SERVES)); item;
             item = item->next)
            json_object_set_new(queues, field_text(member_of(item, KEY_QUEUE)), json_null());
    return queues;
}

static const char *call_of(const struct field *link) {
    const char *call = field_text(member_of(link, KEY_CALL));
    return call ? call : "?";
}

bool wait_chain_report_deadlock(const struct field *chain, const char *queue, int64_t token,
                                warren_error *error) {
    const struct field *oldest = chain;
    for (const struct field *link = chain; link; link = link->next)
        if (has_token(link, token) || count_workers(link, queue, &(struct blocked_workers){0}))
            oldest = link;
    /* The chain is newest first, and the message is oldest first. */
    warren_error path = {0};
    text_format(path.message, sizeof path.message, "%s", call_of(chain));
    for (const struct field *link = chain; link != oldest; link = link->next)
        error_set(&path, WARREN_DEADLOCK, "%s -> %s", call_of(link->next), path.message);
    return error_set(error, WARREN_DEADLOCK,
                     "deadlock: whoever could serve %s is blocked in the cycle %s; make the "
                     "handler that waits a task",
                     call_of(chain), path.message);
}
