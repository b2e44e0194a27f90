/* A handler that asks its own service two things at once and waits for them in straight-line code.
 * WARREN_URL=mem://tasks needs no broker. */
#include <stdio.h>
#include <warren/warren.h>

static void price(warren_request *request, void *state) {
    warren_error error = {0};
    if (warren_sleep(10, &error)) /* Stands for a slow supplier. Others are served meanwhile. */
        warren_reply_json(request, json_integer(35));
    else
        warren_reply_error(request, &error);
}

static void stock(warren_request *request, void *state) {
    warren_reply_json(request, json_integer(3));
}

static json_t *json_of(warren_future *future) {
    return warren_message_json(warren_future_result(future), NULL);
}

static void quote(warren_request *request, void *shop) {
    warren_error error = {0};
    warren_future *answers[] = {
        warren_call_future(shop, "price", NULL, NULL, &error),
        warren_call_future(shop, "stock", NULL, NULL, &error),
    };
    if (warren_future_wait_all(answers, 2, 30000, &error))
        warren_reply_json(request, json_pack("{sOsO}", "price", json_of(answers[0]), "stock",
                                             json_of(answers[1])));
    else
        warren_reply_error(request, &error);
    warren_future_release(answers[0]);
    warren_future_release(answers[1]);
}

static const warren_operation operations[] = {
    {.name = "price", .handler = price, .as_task = true},
    {.name = "stock", .handler = stock},
    {.name = "quote", .handler = quote, .as_task = true},
    {0},
};

int main(void) {
    warren_error error = {0};
    warren_node *node = warren_node_open(NULL, NULL, &error);
    warren_process *process = warren_process_open(node, "shop", NULL, &error);
    warren_rpc_client *shop = warren_rpc_client_open(process, "shop", NULL, &error);
    warren_rpc_server_open(process, "shop", operations, &(warren_rpc_server_options){.state = shop},
                           &error);
    warren_process_start(process, &error); /* One thread serves all three. */

    warren_message *answer = warren_call(shop, "quote", NULL, NULL, &error);
    if (answer)
        puts(warren_message_data(answer));
    else
        fprintf(stderr, "tasks: %s\n", error.message);

    warren_message_release(answer);
    warren_node_close(node);
    return error.kind != WARREN_OK;
}
