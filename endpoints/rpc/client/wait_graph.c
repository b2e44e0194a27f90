/* Finds the deadlocked calls in a wait-for graph. A call can be answered if any server of its queue
 * can make progress, and a blocked server can if all the calls that it waits for can be answered.
 * The calls that remain when those have been removed are deadlocked. */
#include "endpoints/rpc/client/wait_graph.h"

#include "core/text.h"

/* A round that brings more answers than this finds no deadlock. */
enum { MOST_ANSWERS = 16384 };

struct token_key {
    char text[sizeof "-9223372036854775808"];
};

static struct token_key key_of(const json_t *token) {
    struct token_key key;
    text_format(key.text, sizeof key.text, "%" JSON_INTEGER_FORMAT, json_integer_value(token));
    return key;
}

static const char *text_in(const json_t *answer, const char *name) {
    return json_string_value(json_object_get(answer, name));
}

static const json_t *servers_of(const struct wait_graph *graph, const json_t *call) {
    return json_object_get(graph->servers, text_in(call, "waits_on"));
}

static bool add_server(struct wait_graph *graph, const char *queue, json_t *answer) {
    if (!graph->servers)
        graph->servers = json_object();
    if (!json_object_get(graph->servers, queue))
        json_object_set_new(graph->servers, queue, json_array());
    return json_array_append(json_object_get(graph->servers, queue), answer) == 0;
}

void wait_graph_add(struct wait_graph *graph, json_t *answer) {
    if (graph->size > MOST_ANSWERS)
        return;
    graph->size++;
    const char *queue = text_in(answer, "serves");
    if (queue) {
        /* Without this server, the others might all seem blocked. */
        if (!add_server(graph, queue, answer))
            graph->size = MOST_ANSWERS + 1;
    } else if (text_in(answer, "call") && text_in(answer, "waits_on")) {
        if (!graph->calls)
            graph->calls = json_object();
        json_object_set(graph->calls, text_in(answer, "call"), answer);
    }
}

void wait_graph_list_queues(const struct wait_graph *graph, json_t *queues) {
    const char *id = NULL;
    const json_t *call = NULL;
    json_object_foreach(graph->calls, id, call)
        json_object_set_new(queues, text_in(call, "waits_on"), json_null());
}

bool wait_graph_has_free_server(const struct wait_graph *graph, const char *queue) {
    size_t index = 0;
    const json_t *server = NULL;
    json_array_foreach(json_object_get(graph->servers, queue), index, server) {
        if (json_is_true(json_object_get(server, "consuming")) &&
            json_integer_value(json_object_get(server, "blocked")) == 0)
            return true;
    }
    return false;
}

/* New: an object with a key for the token of each process that waits for one of the calls. */
static json_t *list_waiting_processes(const struct wait_graph *graph) {
    json_t *tokens = json_object();
    const char *id = NULL;
    const json_t *call = NULL;
    json_object_foreach(graph->calls, id, call) {
        size_t index = 0;
        const json_t *token = NULL;
        json_array_foreach(json_object_get(call, "blocks"), index, token) {
            if (json_integer_value(token))
                json_object_set_new(tokens, key_of(token).text, json_null());
        }
    }
    return tokens;
}

/* A consumer that has not answered counts as free. It may be an older version, or not Warren. */
static bool can_be_answered(const struct wait_graph *graph, const json_t *call,
                            const json_t *waiting_processes) {
    const json_t *servers = servers_of(graph, call);
    json_int_t blocked_consumers = 0;
    size_t index = 0;
    const json_t *server = NULL;
    json_array_foreach(servers, index, server) {
        if (!json_object_get(waiting_processes, key_of(json_object_get(server, "blocked")).text))
            return true;
        blocked_consumers += json_is_true(json_object_get(server, "consuming")) +
                             json_is_true(json_object_get(server, "cancelled"));
    }
    return !servers || blocked_consumers < json_integer_value(json_object_get(call, "consumers"));
}

/* Returns whether it removed any. */
static bool remove_answerable_calls(struct wait_graph *graph) {
    json_t *waiting_processes = list_waiting_processes(graph);
    const size_t size_before = json_object_size(graph->calls);
    const char *id = NULL;
    const json_t *call = NULL;
    void *next = NULL;
    json_object_foreach_safe(graph->calls, next, id, call) {
        if (can_be_answered(graph, call, waiting_processes))
            json_object_del(graph->calls, id);
    }
    json_decref(waiting_processes);
    return json_object_size(graph->calls) < size_before;
}

uint64_t wait_graph_find_deadlock(struct wait_graph *graph, const char *id) {
    if (graph->size > MOST_ANSWERS)
        return 0;
    while (json_object_get(graph->calls, id) && remove_answerable_calls(graph))
        continue;
    const json_t *call = json_object_get(graph->calls, id);
    if (!call)
        return 0;
    uint64_t digest = 0;
    size_t index = 0;
    const json_t *server = NULL;
    json_array_foreach(servers_of(graph, call), index, server)
        digest += (uint64_t)json_integer_value(json_object_get(server, "blocked"));
    return digest;
}

void wait_graph_clear(struct wait_graph *graph) {
    json_decref(graph->calls);
    json_decref(graph->servers);
    *graph = (struct wait_graph){0};
}
