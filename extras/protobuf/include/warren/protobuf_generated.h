/* What the code from `protoc --warren_out` uses. Programs call that code instead, which has types.
 *
 * Generated code keeps working with every later library, so the structs here keep their layout. A
 * `value` is a protobuf-c struct of the given type. Where one is sent, NULL is an empty one. */
#ifndef WARREN_PROTOBUF_GENERATED_H
#define WARREN_PROTOBUF_GENERATED_H

#include <warren/protobuf.h>

WARREN_BEGIN_API

/* ---- What protobuf-c's descriptors leave out ---- */

/* See limits.proto. */
typedef struct warren_protobuf_limits {
    bool required;
    bool oneof_required;
    bool defined_only;
    bool has_min;
    bool has_max;
    double min;
    double max;
    uint64_t min_length;
    uint64_t max_length; /* UINT64_MAX for no limit, as is `max_count`. */
    uint64_t min_count;
    uint64_t max_count;
    uint64_t reserved[4];
} warren_protobuf_limits;

typedef struct warren_protobuf_field {
    const char *name; /* As in the .proto file. */
    const char *json_name;
    const char *oneof;                       /* Or NULL. */
    const struct warren_protobuf_type *type; /* NULL unless it holds messages. */
    const warren_protobuf_limits *limits;    /* Or NULL. */
    bool has_json_name_only;                 /* In JSON, `name` is another field's. */
    uint64_t reserved[2];
} warren_protobuf_field;

/* How a message looks in JSON. */
typedef enum warren_protobuf_form {
    WARREN_PROTOBUF_OBJECT,
    WARREN_PROTOBUF_MAP_ENTRY,
    WARREN_PROTOBUF_ONLY_FIELD, /* A wrapper, Struct or ListValue. */
    WARREN_PROTOBUF_VALUE,
    WARREN_PROTOBUF_ANY,
    WARREN_PROTOBUF_TIMESTAMP,
    WARREN_PROTOBUF_DURATION,
    WARREN_PROTOBUF_FIELD_MASK,
} warren_protobuf_form;

typedef struct warren_protobuf_type {
    const ProtobufCMessageDescriptor *descriptor;
    const warren_protobuf_field *fields; /* In the descriptor's order. */
    warren_protobuf_form form;
    bool has_limits; /* It, or a message that it can hold. */
    uint64_t reserved[4];
} warren_protobuf_type;

/* The types of one generated C file, so that the library can find the one that an Any names. */
typedef struct warren_protobuf_file {
    const warren_protobuf_type *const *types; /* Sorted by name. */
    size_t count;
    struct warren_protobuf_file *next; /* The library sets it. */
} warren_protobuf_file;

void warren_protobuf_register(warren_protobuf_file *file);
void warren_protobuf_unregister(warren_protobuf_file *file);

/* A program's typed callback. A generated invoker casts it back to its type and calls it. */
typedef void warren_protobuf_function(void);

/* ---- Messages ---- */

warren_message *warren_protobuf_to_message(const warren_protobuf_type *type, const void *value);
warren_message *warren_protobuf_to_json(const warren_protobuf_type *type, const void *value);
const void *warren_protobuf_from_message(const warren_protobuf_type *type, warren_message *message,
                                         warren_error *error);

/* ---- Publishing and subscribing ---- */

typedef void warren_protobuf_delivery_invoker(warren_protobuf_function *handler,
                                              warren_delivery *delivery, const void *value,
                                              void *state);

bool warren_protobuf_publish(const warren_protobuf_type *type, warren_publisher *publisher,
                             const char *topic, const void *value,
                             const warren_publish_options *options, warren_error *error);
warren_subscriber *warren_protobuf_subscribe(const warren_protobuf_type *type,
                                             warren_protobuf_delivery_invoker *invoke,
                                             warren_process *process, const char *pattern,
                                             warren_protobuf_function *handler,
                                             const warren_subscriber_options *options,
                                             warren_error *error);
warren_subscriber *warren_protobuf_subscribe_events(
    const warren_protobuf_type *type, warren_protobuf_delivery_invoker *invoke,
    warren_process *process, const warren_event_filter *filter, warren_protobuf_function *handler,
    const warren_subscriber_options *options, warren_error *error);

/* ---- Services ---- */

typedef struct warren_protobuf_method {
    const char *name;
    const char *description;
    const warren_protobuf_type *input;
    const warren_protobuf_type *output;
    bool streams;
    void (*invoke_handler)(warren_protobuf_function *handler, warren_request *request,
                           const void *input, void *state);
    /* For a streaming reply, it gets each part, and `error` is NULL. */
    void (*invoke_callback)(warren_protobuf_function *callback, const void *output,
                            const warren_error *error, void *state);
    uint64_t reserved[4];
} warren_protobuf_method;

/* One member of a program's table of handlers. */
typedef struct warren_protobuf_handler {
    const warren_protobuf_method *method;
    warren_protobuf_function *function; /* NULL leaves the method out. */
    bool as_task;
    size_t stack_size;
    void *state;
    bool transactional;
    uint64_t reserved[3];
} warren_protobuf_handler;

warren_rpc_server *warren_protobuf_serve(const warren_protobuf_handler *handlers, size_t count,
                                         const char *description, const char *schemas,
                                         warren_process *process, const char *service,
                                         const warren_rpc_server_options *options,
                                         warren_error *error);
bool warren_protobuf_reply(const warren_protobuf_method *method, warren_request *request,
                           const void *value);
bool warren_protobuf_reply_part(const warren_protobuf_method *method, warren_request *request,
                                const void *value, unsigned timeout_ms, warren_error *error);

/* ---- Calls ---- */

const void *warren_protobuf_call(const warren_protobuf_method *method, warren_rpc_client *client,
                                 const void *value, const warren_call_options *options,
                                 warren_error *error);
bool warren_protobuf_call_async(const warren_protobuf_method *method, warren_rpc_client *client,
                                const void *value, const warren_call_options *options,
                                warren_protobuf_function *callback, void *state,
                                warren_error *error);
warren_future *warren_protobuf_call_future(const warren_protobuf_method *method,
                                           warren_rpc_client *client, const void *value,
                                           const warren_call_options *options, warren_error *error);
const void *warren_protobuf_wait(const warren_protobuf_method *method, warren_future *future,
                                 unsigned timeout_ms, warren_error *error);

typedef struct warren_protobuf_stream warren_protobuf_stream;

warren_protobuf_stream *warren_protobuf_call_stream(const warren_protobuf_method *method,
                                                    warren_rpc_client *client, const void *value,
                                                    const warren_call_stream_options *options,
                                                    warren_error *error);
const void *warren_protobuf_stream_next(warren_protobuf_stream *stream, warren_error *error);
void warren_protobuf_stream_close(warren_protobuf_stream *stream);
warren_future *warren_protobuf_call_each(const warren_protobuf_method *method,
                                         warren_rpc_client *client, const void *value,
                                         const warren_call_stream_options *options,
                                         warren_protobuf_function *callback, void *state,
                                         warren_error *error);

WARREN_END_API

#endif
