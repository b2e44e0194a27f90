/* Typed calls that have a streaming reply. The threads are those of warren_answers. */
#include "body.h"
#include "report.h"

#include <pthread.h>
#include <stdlib.h>

static warren_answers *start(const warren_protobuf_method *method, warren_rpc_client *client,
                             const void *value, const warren_call_stream_options *options,
                             warren_error *error) {
    return warren_call_stream(client, method->name, body_encode(method->input, value), options,
                              error);
}

/* ---- Read by the caller ---- */

struct warren_protobuf_stream {
    message_type *type;
    warren_answers *answers; /* NULL after a part that cannot be read. */
    warren_message *part;    /* The latest. */
};

warren_protobuf_stream *warren_protobuf_call_stream(const warren_protobuf_method *method,
                                                    warren_rpc_client *client, const void *value,
                                                    const warren_call_stream_options *options,
                                                    warren_error *error) {
    warren_protobuf_stream *stream = malloc(sizeof *stream);
    if (!stream) {
        report_no_memory(error);
        return NULL;
    }
    *stream =
        (warren_protobuf_stream){method->output, start(method, client, value, options, error)};
    if (stream->answers)
        return stream;
    free(stream);
    return NULL;
}

const void *warren_protobuf_stream_next(warren_protobuf_stream *stream, warren_error *error) {
    if (!stream) {
        report_null(error, "call");
        return NULL;
    }
    if (stream->answers) {
        warren_message_release(stream->part);
        stream->part = warren_answers_next(stream->answers, error);
    }
    const void *value = stream->part ? body_of_reply(stream->type, stream->part, error) : NULL;
    /* The part stays, so that each further call fails in the same way. */
    if (stream->part && !value) {
        warren_answers_close(stream->answers);
        stream->answers = NULL;
    }
    return value;
}

void warren_protobuf_stream_close(warren_protobuf_stream *stream) {
    if (!stream)
        return;
    warren_answers_close(stream->answers);
    warren_message_release(stream->part);
    free(stream);
}

/* ---- Read by a callback ---- */

/* It is attached to its future. */
struct part_reader {
    warren_attachment attachment;
    const warren_protobuf_method *method;
    warren_protobuf_function *callback;
    void *state;
    pthread_mutex_t lock; /* Held until `future` is set, since a part may come before that. */
    warren_future *future;
};

static void destroy(warren_attachment *attachment) {
    struct part_reader *reader = (struct part_reader *)attachment;
    pthread_mutex_destroy(&reader->lock);
    free(reader);
}

static void on_part(warren_message *part, void *state) {
    struct part_reader *reader = state;
    warren_error error;
    const void *value = body_of_reply(reader->method->output, part, &error);
    if (value) {
        reader->method->invoke_callback(reader->callback, value, NULL, reader->state);
        return;
    }
    pthread_mutex_lock(&reader->lock);
    warren_future *future = reader->future;
    pthread_mutex_unlock(&reader->lock);
    warren_future_fail(future, &error); /* This ends the call too. */
}

warren_future *warren_protobuf_call_each(const warren_protobuf_method *method,
                                         warren_rpc_client *client, const void *value,
                                         const warren_call_stream_options *options,
                                         warren_protobuf_function *callback, void *state,
                                         warren_error *error) {
    struct part_reader *reader = malloc(sizeof *reader);
    if (!reader) {
        report_no_memory(error);
        return NULL;
    }
    *reader = (struct part_reader){{destroy}, method, callback, state, PTHREAD_MUTEX_INITIALIZER};
    warren_answers *answers = start(method, client, value, options, error);
    pthread_mutex_lock(&reader->lock);
    warren_future *future = warren_answers_each(answers, callback ? on_part : NULL, reader, error);
    reader->future = future;
    pthread_mutex_unlock(&reader->lock);
    warren_future_attach(future, &reader->attachment);
    return future;
}
