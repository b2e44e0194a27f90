/* Typed calls that have one reply. The threads are those of the core library's calls. */
#include "body.h"
#include "report.h"

#include <stdlib.h>

const void *warren_protobuf_call(const warren_protobuf_method *method, warren_rpc_client *client,
                                 const void *value, const warren_call_options *options,
                                 warren_error *error) {
    warren_message *reply =
        warren_call(client, method->name, body_encode(method->input, value), options, error);
    const void *result = reply ? body_of_reply(method->output, reply, error) : NULL;
    /* Otherwise warren_protobuf_free releases it. */
    if (!result)
        warren_message_release(reply);
    return result;
}

struct typed_callback {
    const warren_protobuf_method *method;
    warren_protobuf_function *function;
    void *state;
};

static void on_reply(warren_message *reply, const warren_error *error, void *state) {
    const struct typed_callback callback = *(const struct typed_callback *)state;
    free(state);
    warren_error refusal;
    const void *result = error ? NULL : body_of_reply(callback.method->output, reply, &refusal);
    callback.method->invoke_callback(callback.function, result, result || error ? error : &refusal,
                                     callback.state);
}

bool warren_protobuf_call_async(const warren_protobuf_method *method, warren_rpc_client *client,
                                const void *value, const warren_call_options *options,
                                warren_protobuf_function *callback, void *state,
                                warren_error *error) {
    struct typed_callback *typed = malloc(sizeof *typed);
    if (!typed)
        return report_no_memory(error);
    *typed = (struct typed_callback){method, callback, state};
    if (warren_call_async(client, method->name, body_encode(method->input, value), options,
                          callback ? on_reply : NULL, typed, error))
        return true;
    free(typed);
    return false;
}

warren_future *warren_protobuf_call_future(const warren_protobuf_method *method,
                                           warren_rpc_client *client, const void *value,
                                           const warren_call_options *options,
                                           warren_error *error) {
    return warren_call_future(client, method->name, body_encode(method->input, value), options,
                              error);
}

const void *warren_protobuf_wait(const warren_protobuf_method *method, warren_future *future,
                                 unsigned timeout_ms, warren_error *error) {
    if (!warren_future_wait(future, timeout_ms, error))
        return NULL;
    warren_message *reply = warren_future_result(future);
    if (reply)
        return body_of_reply(method->output, reply, error);
    report_invalid(error, "the future was resolved with no message");
    return NULL;
}
