/* The program that signer_test.py calls, with a key file as its argument. It says on standard error
 * what its handlers see. */
#include <stdio.h>
#include <warren/security.h>
#include <warren/warren.h>

static void note(warren_message *message) {
    fprintf(stderr, "handled %s\n", (const char *)warren_message_data(message));
}

static void echo(warren_request *request, void *state) {
    note(warren_request_message(request));
    warren_reply(request, warren_message_ref(warren_request_message(request)));
}

static void number(warren_request *request, void *state) {
    warren_message *reply = warren_message_from_body(warren_request_message(request));
    warren_message_set_header_integer(reply, "seq", 1);
    warren_message_set_header(reply, "source", "vault");
    warren_reply(request, reply);
}

static void receive(warren_delivery *delivery, void *state) {
    note(warren_delivery_message(delivery));
}

static const warren_operation operations[] = {
    {.name = "open", .handler = echo},
    {.name = "shut", .handler = echo},
    {.name = "number", .handler = number},
    {0},
};

static const warren_role_rule rules[] = {
    {"open", "admin"}, {"shut", "admin"}, {"number", "admin"}, {0}};

int main(int count, char **arguments) {
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "vault", NULL, &error);
    warren_sign_with_file(process, arguments[1], NULL, &error);
    warren_require_roles(process, rules, &error);
    warren_rpc_server_open(process, "vault", operations, NULL, &error);
    warren_rpc_server_open(process, "annex", operations, NULL, &error);
    warren_subscriber *packets = warren_stream_subscriber_open(process, "#", receive, NULL, &error);
    warren_stream_subscribe(packets, "other", "#", &error);
    warren_process_stop_on_signals(process, &error);
    fprintf(stderr, "%s\n", error.kind == WARREN_OK ? "ready" : error.message);
    if (error.kind == WARREN_OK)
        warren_process_run(process, &error);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
