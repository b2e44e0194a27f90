/* Serves one operation, calls it and prints the result. WARREN_URL=mem://hello needs no broker. */
#include <stdio.h>
#include <warren/warren.h>

static void add(warren_request *request, void *state) {
    double sum = warren_param_number(request, "a") + warren_param_number(request, "b");
    warren_reply_json(request, json_real(sum));
}

static const warren_operation operations[] = {
    {.name = "add", .params = "a:number b:number", .handler = add},
    {0},
};

int main(void) {
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error); /* WARREN_URL, else localhost */
    warren_process *process = warren_process_open(node, "hello", NULL, &error);
    warren_rpc_client *calc = NULL;
    if (warren_rpc_server_open(process, "calc", operations, NULL, &error) &&
        warren_process_start(process, &error))
        calc = warren_rpc_client_open(process, "calc", NULL, &error);

    json_t *sum = warren_call_json(calc, "add", json_pack("{sisi}", "a", 2, "b", 3), NULL, &error);
    if (sum)
        printf("2 + 3 = %g\n", json_number_value(sum));
    else
        fprintf(stderr, "hello: %s\n", error.message);

    json_decref(sum);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
