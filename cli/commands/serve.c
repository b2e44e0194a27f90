/* `warren serve`: a worker whose operations are shell commands. Main thread. */
#include "child.h"
#include "command.h"
#include "listening.h"
#include "named_queue.h"

#include <warren/rpc.h>

static bool offers_echo;
static struct pairs commands;
static warren_operation operations[MAX_PAIRS + 2]; /* Plus echo and the terminator. */

static const struct flag flags[] = {
    {"echo", NULL, flag_switch, &offers_echo, "Offers \"echo\", which returns its request's body."},
    {"op", "NAME=COMMAND", flag_pair, &commands, "Offers an operation. May be repeated."},
    COUNT_FLAG,
    PREFETCH_FLAG,
    {0},
};

struct answer {
    warren_request *request;
    warren_message *result;
    warren_error failure; /* Of kind WARREN_OK if there is a result. */
};

static void send_answer(const struct answer *answer) {
    if (answer->failure.kind)
        warren_reply_error(answer->request, &answer->failure);
    else
        warren_reply(answer->request, answer->result);
}

static struct answer last_answer;

static void send_last_answer(void *state) {
    send_answer(&last_answer);
}

/* The last reply waits until the consumer is cancelled, or its acknowledgement would bring one more
 * request. */
static void answer_and_count(const struct answer *answer) {
    if (listening_remaining() > 1) {
        send_answer(answer);
        listening_count();
        return;
    }
    last_answer = *answer;
    warren_request_defer(answer->request);
    listening_once_stopped(send_last_answer);
    listening_count_deferred();
}

static void echo(warren_request *request, void *state) {
    answer_and_count(
        &(struct answer){request, warren_message_from_body(warren_request_message(request))});
}

static void run_command(warren_request *request, void *state) {
    const struct pair *command = state;
    struct answer answer = {request};
    warren_error failure;
    if (!child_run(command->value, warren_request_message(request), &answer.result, &failure))
        answer.failure = failure;
    answer_and_count(&answer);
}

static bool list_operations(void) {
    warren_operation *next = operations;
    if (offers_echo)
        *next++ = (warren_operation){.name = "echo", .handler = echo};
    for (size_t i = 0; i < commands.count; i++) {
        struct pair *command = &commands.items[i];
        if (!*command->value)
            return complain("--op %s has no command", command->name);
        *next++ =
            (warren_operation){.name = command->name, .handler = run_command, .state = command};
    }
    return next > operations || complain("serve needs --echo or --op NAME=COMMAND");
}

static enum exit_status run(const char *const *operands) {
    if (!list_operations())
        return EXIT_USAGE;
    /* Commands are slow, so do not prefetch requests that another worker could be running. */
    if (!listening_prefetch)
        listening_prefetch = commands.count ? 1 : listening_prefetch_for_count();

    warren_error error = {0};
    warren_process *process = listening_open("serve", &error);
    const warren_rpc_server_options options = {
        .queue = named_queue_open(warren_process_node(process), WARREN_SERVICE_QUEUE, operands[0],
                                  NULL, &error),
        .prefetch = (unsigned)listening_prefetch,
    };
    warren_rpc_server *server =
        options.queue ? warren_rpc_server_open(process, operands[0], operations, &options, &error)
                      : NULL;
    return listening_run(warren_rpc_server_listener(server), &error);
}

const struct command serve_command = {
    .name = "serve",
    .operands = "SERVICE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Runs one worker of a service, whose operations are shell commands.",
    .notes =
        "COMMAND gets the request's body on standard input, and what it prints is the result.\n"
        "If it fails, the caller gets a 500 with its status and standard error.\n"
        "SIGINT or SIGTERM lets the running command finish; a second one ends it.\n"
        "Example: warren serve text --op 'upper=tr a-z A-Z'",
    .flags = flags,
    .run = run,
};
