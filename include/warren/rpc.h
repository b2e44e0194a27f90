/* Calls to named services, and the workers that answer them. */
#ifndef WARREN_RPC_H
#define WARREN_RPC_H

#include <warren/conversation.h>
#include <warren/listener.h>

WARREN_BEGIN_API

/* ---- Calling ---- */

/* Calls one service, from any thread. */
typedef struct warren_rpc_client warren_rpc_client;

typedef struct warren_rpc_client_options {
    unsigned timeout_ms; /* For each call. Default 30 s. */
    unsigned max_calls;  /* In flight; one more is refused with WARREN_FULL. Default 1,000,000. */
    /* Has the broker drop a request that is still queued at its deadline, so that a service with
     * no workers collects no backlog. Workers skip such requests either way. It slows the broker.
     */
    bool expire_in_queue;
    /* Calls that are ready together travel as one message, and so do their replies, which is many
     * times faster. Only workers that use Warren can read that. A lone call is not delayed. */
    bool packed;
    const warren_queue *queue; /* The service's queue, in place of its name. */
    WARREN_RESERVED;
} warren_rpc_client_options;

typedef struct warren_call_options {
    unsigned timeout_ms; /* Default: the client's. Never more than the conversation has left. */
    warren_conversation *conversation; /* Default: the current one. */
    /* Running the operation twice does no harm, so the call is sent again after a failure that is
     * retryable, within the one timeout. The next three need it. */
    bool idempotent;
    unsigned attempts;           /* The first included. Default 3. */
    unsigned attempt_timeout_ms; /* Also sends it again after this much silence. Default: never. */
    unsigned retry_delay_ms;     /* Before the second attempt, and then doubled. Default 50 ms. */
    WARREN_RESERVED;
} warren_call_options;

/* New. `service` is a service's name or a process's id; it need not exist yet. */
warren_rpc_client *warren_rpc_client_open(warren_process *process, const char *service,
                                          const warren_rpc_client_options *options,
                                          warren_error *error);

/* Calls in flight complete with WARREN_CLOSED, and their workers are told. Their callbacks have run
 * when this returns, unless it is called on the control thread: there they run next, ahead of any
 * work posted afterwards. */
void warren_rpc_client_close(warren_rpc_client *client);

/* Each form of call takes `arguments`. A message may be NULL for none, and carries the headers. */

/* Waits for the result, which is new. A task steps aside meanwhile; any other callback holds up its
 * process, and gets WARREN_DEADLOCK if the call could only be served there. */
warren_message *warren_call(warren_rpc_client *client, const char *operation,
                            warren_message *arguments, const warren_call_options *options,
                            warren_error *error);

/* As warren_call, with JSON both ways. Here NULL is a fault, as when json_pack has failed: for no
 * arguments, give json_object(). The result is new; an empty one is JSON null. */
json_t *warren_call_json(warren_rpc_client *client, const char *operation, json_t *arguments,
                         const warren_call_options *options, warren_error *error);

/* Returns at once. If it returns true, `callback` runs exactly once, on the client's process. */
bool warren_call_async(warren_rpc_client *client, const char *operation, warren_message *arguments,
                       const warren_call_options *options, warren_result_callback *callback,
                       void *state, warren_error *error);

/* Returns at once with a new future, which is done by the call's deadline. Cancelling it tells the
 * service's workers. */
warren_future *warren_call_future(warren_rpc_client *client, const char *operation,
                                  warren_message *arguments, const warren_call_options *options,
                                  warren_error *error);

/* ---- Serving ---- */

/* One worker of a service. */
typedef struct warren_rpc_server warren_rpc_server;

/* One call, as its handler sees it. */
typedef struct warren_request warren_request;

/* Replies to `request` or defers it; if it does neither, the caller gets a 500. The request is
 * borrowed until the handler returns. */
typedef void warren_request_handler(warren_request *request, void *state);

typedef struct warren_operation {
    const char *name; /* What callers ask for. */
    /* The members of the JSON object that it takes, as in "sku:string count:integer note?:string".
     * A `?` marks an optional one. The types are string, number, integer, boolean, object, array
     * and any. Anything else in a request is answered with a 400, and "" takes no arguments.
     * NULL checks nothing, so the body may be any bytes. */
    const char *params;
    warren_request_handler *handler; /* Required. */
    const char *description;         /* For people: `warren describe` shows it. */
    void *state;                     /* For this handler. Default: the server's. */
    /* Runs the handler as a task (task.h), so that others are served while it waits: as many at
     * once as the server's prefetch. Closing the server cancels it as it would any task. If it then
     * passes that error on, or does not reply, the request goes to another worker. */
    bool as_task;
    bool streams; /* It answers in parts (parts.h), and refuses a plain call with a 400. */
    /* Of its task, with `as_task`. Default 256 KiB. */
    size_t stack_size;
    WARREN_RESERVED;
} warren_operation;

typedef struct warren_rpc_server_options {
    void *state; /* For the handlers. */
    /* Requests that this worker holds at once, at most 65,535. Default: 32, but 2 while it is too
     * slow for them and other workers may be idle. */
    unsigned prefetch;
    const warren_queue *queue; /* The service's queue with its settings, in place of its name. */
    warren_dispatch_options dispatch; /* Ordering, and a pool of workers. */
    WARREN_RESERVED;
} warren_rpc_server_options;

/* New: one worker of `service`. All workers of a service share its queue, in whatever program they
 * are. `operations` ends with {0} and is copied. */
warren_rpc_server *warren_rpc_server_open(warren_process *process, const char *service,
                                          const warren_operation *operations,
                                          const warren_rpc_server_options *options,
                                          warren_error *error);

/* Requests that have not started go to other workers. Those that have, deferred ones too, get the
 * node's close timeout to be answered; this waits for them unless it is on the control thread.
 * There, handlers that are tasks are cancelled at once, and clean up before this returns. */
void warren_rpc_server_close(warren_rpc_server *server);

/* For pausing it and for its queue's counts. Borrowed. */
warren_listener *warren_rpc_server_listener(warren_rpc_server *server);

/* All of these are borrowed from the request. */
const char *warren_request_operation(const warren_request *request);
warren_message *warren_request_message(warren_request *request);
warren_conversation *warren_request_conversation(warren_request *request);
json_t *warren_request_json(warren_request *request); /* NULL if the body is empty or not JSON */

/* One argument by name: NULL, 0 or false if it was left out. Pointers are borrowed.
 * A name or a type that disagrees with the operation's `params` gives the same, and is logged. */
json_t *warren_param(warren_request *request, const char *name);
const char *warren_param_string(warren_request *request, const char *name);
double warren_param_number(warren_request *request, const char *name);
int64_t warren_param_integer(warren_request *request, const char *name);
bool warren_param_boolean(warren_request *request, const char *name);

/* Whether its caller has cancelled it. If so, the calls made in its conversation fail with
 * WARREN_CANCELLED, a handler that is a task is cancelled, and any handler may return without a
 * reply. A deferred request still needs one, to be freed. */
bool warren_request_is_cancelled(warren_request *request);

/* New: succeeds when the request is cancelled, and fails with WARREN_CLOSED when it is
 * answered first. */
warren_future *warren_request_cancellation(warren_request *request, warren_error *error);

/* Called in the handler: keeps the request until you reply to it, once, from any thread. */
void warren_request_defer(warren_request *request);

/* Each of these answers the request, and frees it if it was deferred. The request is acknowledged
 * after the answer is sent. False means that the caller does not get this answer: it has had one,
 * or the node is closed, or this one cannot be sent and a failure that says why went instead.
 * An answer that comes second or cannot be built is also logged. */
bool warren_reply(warren_request *request, warren_message *result); /* takes; may be NULL */
bool warren_reply_json(warren_request *request, json_t *result);    /* takes */

/* As warren_reply, with the code, name, message and details of `error`, whatever its kind. So the
 * failure of your own call becomes your caller's: a missing service is its 404. */
bool warren_reply_error(warren_request *request, const warren_error *error);

/* As warren_reply, with a failure whose message is the format's. Takes `details`, which may be
 * NULL. A NULL `name` stands for the code's usual one. */
bool warren_reply_failure(warren_request *request, int code, const char *name, json_t *details,
                          const char *format, ...) WARREN_PRINTF(5, 6);

WARREN_END_API

#endif
