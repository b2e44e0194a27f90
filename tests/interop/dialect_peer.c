/* The Warren side of the tests of other frameworks:
 *
 *     dialect_peer DIALECT SERVICE serve|serve-transient
 *     dialect_peer DIALECT SERVICE call|send OPERATION BODY HEADERS TIMEOUT_MS
 *     dialect_peer nameko SERVICE dispatch TYPE BODY
 *     dialect_peer nameko SERVICE handle TYPE QUEUE
 *
 * A call prints {"result": …} or {"failure": …}. Handlers report on standard error. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <warren/dialect.h>
#include <warren/warren.h>

struct peer {
    warren_node *node;
    warren_process *process;
    const warren_dialect *dialect;
    const char *service;
};

static void add(warren_request *request, void *state) {
    warren_reply_json(request, json_integer(warren_param_integer(request, "a") +
                                            warren_param_integer(request, "b")));
}

static void echo(warren_request *request, void *state) {
    warren_reply(request, warren_message_from_body(warren_request_message(request)));
}

static void value(warren_request *request, void *state) {
    warren_reply_json(request, json_incref(json_object_get(warren_request_json(request), "value")));
}

static void fail(warren_request *request, void *state) {
    warren_reply_failure(request, (int)warren_param_integer(request, "code"),
                         warren_param_string(request, "name"),
                         json_incref(warren_param(request, "details")), "%s",
                         warren_param_string(request, "message"));
}

static void nothing(warren_request *request, void *state) {
    warren_reply(request, NULL);
}

static void text(warren_request *request, void *words) {
    warren_reply(request, warren_message_from_text(words));
}

static void bytes(warren_request *request, void *state) {
    warren_reply(request, warren_message_from_bytes("\x89PNG", 4, "image/png"));
}

static void headers(warren_request *request, void *state) {
    warren_reply_json(request, warren_message_headers(warren_request_message(request)));
}

static void now(warren_request *request, void *state) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    warren_reply_json(request, json_real((double)time.tv_sec + (double)time.tv_nsec / 1e9));
}

static void note(warren_request *request, void *state) {
    fprintf(stderr, "noted %s\n",
            (const char *)warren_message_data(warren_request_message(request)));
    warren_reply(request, NULL);
}

static warren_rpc_client *open_client(const struct peer *peer, const char *service,
                                      warren_error *error) {
    return warren_rpc_client_open(peer->process, service,
                                  &(warren_rpc_client_options){.dialect = peer->dialect}, error);
}

static void relay(warren_request *request, void *peer) {
    warren_error error = {0};
    warren_rpc_client *client = open_client(peer, warren_param_string(request, "service"), &error);
    warren_message *result =
        warren_call(client, warren_param_string(request, "operation"), NULL, NULL, &error);
    warren_rpc_client_close(client);
    if (result)
        warren_reply(request, result);
    else
        warren_reply_error(request, &error);
}

static void run(const struct peer *peer, warren_error *error) {
    if (warren_process_stop_on_signals(peer->process, error)) {
        fputs("ready\n", stderr);
        warren_process_run(peer->process, error);
    }
}

static void serve(struct peer *peer, bool is_transient, warren_error *error) {
    static char digits[] = "007", language[] = "C";
    static const warren_operation operations[] = {
        {"add", "a:integer b:integer", add},
        {"echo", NULL, echo},
        {"value", "value:any", value},
        {"fail", "code:integer name:string message:string details?:any", fail},
        {"nothing", "", nothing},
        {"text", "", text, .state = digits},
        {"who", "", text, .state = language},
        {"bytes", "", bytes},
        {"headers", "", headers},
        {"now", "", now},
        {"note", NULL, note},
        {"relay", "service:string operation:string", relay, .as_task = true},
        {"{\"cmd\":\"add\",\"role\":\"math\"}", "a:integer b:integer", add},
        {"7", NULL, echo},
        {0},
    };
    warren_rpc_server_options options = {.state = peer, .dialect = peer->dialect};
    if (is_transient)
        options.queue =
            warren_queue_open(peer->node, WARREN_FOREIGN_QUEUE, peer->service,
                              &(warren_queue_options){.create = true, .transient = true}, error);
    if (warren_rpc_server_open(peer->process, is_transient ? NULL : peer->service, operations,
                               &options, error))
        run(peer, error);
}

static warren_message *message_of(const char *body, const char *header_text) {
    warren_message *message = warren_message_from_bytes(body, strlen(body), "application/json");
    json_t *table = json_loads(header_text, 0, NULL);
    const char *name = NULL;
    json_t *header = NULL;
    json_object_foreach(table, name, header)
        warren_message_set_header_json(message, name, json_incref(header));
    json_decref(table);
    return message;
}

static void print_outcome(warren_message *result, const warren_error *error) {
    if (error->kind == WARREN_OK) {
        printf("{\"result\": %s}\n",
               warren_message_size(result) ? (const char *)warren_message_data(result) : "null");
        return;
    }
    json_t *failure = json_pack("{s:{s:i, s:s, s:s, s:o*}}", "failure", "code", error->code, "name",
                                error->name, "message", error->message, "details",
                                json_loads(error->details, JSON_DECODE_ANY, NULL));
    json_dumpf(failure, stdout, 0);
    json_decref(failure);
}

static void call(const struct peer *peer, bool is_one_way, char **words) {
    const warren_call_options options = {.one_way = is_one_way,
                                         .timeout_ms = (unsigned)strtoul(words[3], NULL, 10)};
    warren_error error = {0};
    warren_message *result = warren_call(open_client(peer, peer->service, &error), words[0],
                                         message_of(words[1], words[2]), &options, &error);
    print_outcome(result, &error);
    warren_message_release(result);
}

static void dispatch(const struct peer *peer, char **words, warren_error *error) {
    const warren_publisher_options options = {
        .exchange = warren_nameko_events_open(peer->node, peer->service, error),
        .persistent = true};
    warren_publisher *publisher = warren_publisher_open(peer->process, NULL, &options, error);
    if (warren_publish(publisher, words[0], message_of(words[1], "{}"), NULL, error))
        warren_publisher_flush(publisher, error);
}

static void note_event(warren_delivery *delivery, void *state) {
    fprintf(stderr, "noted %s\n",
            (const char *)warren_message_data(warren_delivery_message(delivery)));
}

static void handle(const struct peer *peer, char **words, warren_error *error) {
    const warren_subscriber_options options = {
        .exchange = warren_nameko_events_open(peer->node, peer->service, error),
        .queue = warren_queue_open(peer->node, WARREN_FOREIGN_QUEUE, words[1],
                                   &(warren_queue_options){.create = true}, error),
    };
    if (warren_subscriber_open(peer->process, words[0], note_event, &options, error))
        run(peer, error);
}

static const warren_dialect *dialect_named(const char *name) {
    if (strcmp(name, "celery") == 0)
        return warren_celery_dialect();
    return strcmp(name, "nest") == 0 ? warren_nest_dialect() : warren_nameko_dialect();
}

int main(int count, char **words) {
    if (count < 4)
        return 2;
    warren_error error = {0};
    struct peer peer = {.dialect = dialect_named(words[1]), .service = words[2]};
    peer.node = warren_node_open(NULL, NULL, &error);
    peer.process = warren_process_open(peer.node, "peer", NULL, &error);
    const char *verb = words[3];
    if (count == 4)
        serve(&peer, strcmp(verb, "serve-transient") == 0, &error);
    else if (count == 8)
        call(&peer, strcmp(verb, "send") == 0, words + 4);
    else if (strcmp(verb, "dispatch") == 0)
        dispatch(&peer, words + 4, &error);
    else
        handle(&peer, words + 4, &error);
    warren_node_close(peer.node);
    fputs(error.message, stderr);
    return error.kind != WARREN_OK;
}
