/* The RPC client, and the four ways to make a call. Any thread. */
#include "core/container.h"
#include "core/error.h"
#include "dispatch/future.h"
#include "endpoints/dialects/failure.h"
#include "endpoints/rpc/client/call_retry.h"
#include "endpoints/rpc/client/deadlock.h"
#include "exchange/exchange.h"

enum { DEFAULT_TIMEOUT_MS = 30000, DEFAULT_MAX_CALLS = 1000000 };

static void end_calls(struct sender *sender) {
    warren_rpc_client *client = CONTAINER_OF(sender, warren_rpc_client, sender);
    calls_end_all(client);
    pack_size_close(client);
}

static void destroy(struct sender *sender) {
    warren_rpc_client *client = CONTAINER_OF(sender, warren_rpc_client, sender);
    json_decref(client->destination.declaration.arguments);
    wait_group_destroy(&client->one_way_calls);
    free(client);
}

static bool set_dialect(warren_rpc_client *client, const warren_rpc_client_options *options,
                        warren_error *error) {
    return dialect_copy(&client->dialect, options->dialect, error) &&
           (!options->dialect || !options->packed ||
            dialect_refuse(&client->dialect, "packed calls", error));
}

warren_rpc_client *warren_rpc_client_open(warren_process *process, const char *service,
                                          const warren_rpc_client_options *options,
                                          warren_error *error) {
    static const struct sender_type type = {.end_operations = end_calls, .destroy = destroy};
    static const warren_rpc_client_options defaults;
    options = options ? options : &defaults;
    if (!process_on_node_given(process, error) || !options_known(options, error))
        return NULL;
    warren_rpc_client *client = allocate(sizeof *client, error);
    if (!client)
        return NULL;
    *client = (warren_rpc_client){
        .timeout_ms = options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS,
        .max_calls = options->max_calls ? options->max_calls : DEFAULT_MAX_CALLS,
        .expire_in_queue = options->expire_in_queue,
    };
    sender_init(&client->sender, process, &type);
    wait_group_init(&client->one_way_calls);
    client->sender.flushed = &client->one_way_calls;
    client->sender.pack_limit = options->packed ? USUAL_CALLS_PER_PACK : 0;
    client->sender.lets_packs_fill = options->packed;
    client->sender.packs_show_headers = options->exchange && options->exchange->is_foreign;
    if (set_dialect(client, options, error) &&
        destination_choose(client, service, options, error) &&
        meter_open(&client->sender.meter, process->node, WARREN_CLIENT, client->service, NULL,
                   error))
        return sender_open(&client->sender, error) ? client : NULL;
    sender_release(&client->sender);
    return NULL;
}

void warren_rpc_client_close(warren_rpc_client *client) {
    if (client)
        sender_close(&client->sender);
}

/* Returns a new reference to the call's future, or NULL if the call was refused. */
static warren_future *call_start(warren_rpc_client *client, const struct call_spec *spec,
                                 warren_error *error) {
    static const struct call_type plain = {.size = sizeof(struct call)};
    struct call *call = call_asks_for_retry(spec->options) ? retried_call_new(client, spec, error)
                                                           : call_new(client, &plain, spec, error);
    return call && call_submit(call, spec, error) ? call_future(call) : NULL;
}

warren_future *warren_call_future(warren_rpc_client *client, const char *operation,
                                  warren_message *arguments, const warren_call_options *options,
                                  warren_error *error) {
    return call_start(client, &(struct call_spec){operation, arguments, options}, error);
}

bool warren_call_async(warren_rpc_client *client, const char *operation, warren_message *arguments,
                       const warren_call_options *options, warren_result_callback *callback,
                       void *state, warren_error *error) {
    if (!handle_given(client, "client", error) || !callback_given(callback, error)) {
        warren_message_release(arguments);
        return false;
    }
    warren_future *future = call_start(
        client, &(struct call_spec){operation, arguments, options, callback, state}, error);
    warren_future_release(future);
    return future != NULL;
}

static warren_message *call_and_wait(warren_rpc_client *client, const struct call_spec *spec,
                                     const struct waiter *waiter, warren_error *error) {
    warren_future *future = call_start(client, spec, error);
    if (!future)
        return NULL;
    deadlock_watch(waiter, CONTAINER_OF(future, struct call, completion.future));
    warren_message *result =
        future_succeeds(future, error) ? warren_message_ref(future->result) : NULL;
    if (!warren_future_is_done(future))
        warren_future_cancel(future);
    warren_future_release(future);
    return result;
}

warren_message *warren_call(warren_rpc_client *client, const char *operation,
                            warren_message *arguments, const warren_call_options *options,
                            warren_error *error) {
    struct call_spec spec = {operation, arguments, options, .is_blocking = true};
    struct waiter waiter;
    warren_message *result = deadlock_begin_waiting(&waiter, client, &spec, error)
                                 ? call_and_wait(client, &spec, &waiter, error)
                                 : NULL;
    deadlock_end_waiting(&waiter);
    return result;
}

json_t *warren_call_json(warren_rpc_client *client, const char *operation, json_t *arguments,
                         const warren_call_options *options, warren_error *error) {
    warren_message *reply =
        warren_call(client, operation, warren_message_from_json(arguments), options, error);
    if (!reply)
        return NULL;
    json_t *result = warren_message_size(reply) ? message_parse_json(reply, error) : json_null();
    if (!result) {
        failure_blame_reply(error);
        error_prefix(error, "the result of %s", operation ? operation : "the call");
    }
    warren_message_release(reply);
    return result;
}
