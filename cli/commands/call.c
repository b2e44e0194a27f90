/* `warren call`: one call, and its result on standard output. Main thread. */
#include "body.h"
#include "command.h"
#include "connection.h"
#include "output.h"

#include <limits.h>
#include <warren/rpc.h>

static warren_rpc_client_options options;
static struct pairs headers;

static const struct flag flags[] = {
    {"timeout", "DURATION", flag_duration, &options.timeout_ms,
     "How long to wait, such as 250ms or 5s. Default: 30s."},
    HEADER_FLAG(&headers),
    ENVELOPE_FLAG,
    {0},
};

static enum exit_status run(const char *const *operands) {
    const char *service = operands[0];
    const char *operation = operands[1];
    warren_message *arguments = body_from_operand(operands[2]);
    if (!arguments)
        return EXIT_USAGE;
    body_add_headers(arguments, &headers);

    warren_error error = {0};
    warren_node *node = connection_open(&error);
    warren_rpc_client *client =
        warren_rpc_client_open(connection_basic(node, &error), service, &options, &error);
    /* A future keeps a failure whole, and is done by the call's own deadline. */
    warren_future *call = warren_call_future(client, operation, arguments, NULL, &error);

    enum exit_status status = EXIT_DONE;
    if (!warren_future_wait(call, UINT_MAX, &error))
        status = report_call(&error, warren_future_result(call));
    else if (!output_message(warren_future_result(call),
                             json_pack("{ssss}", "service", service, "operation", operation)))
        status = EXIT_USAGE;
    warren_future_release(call);
    warren_node_close(node);
    return status;
}

const struct command call_command = {
    .name = "call",
    .operands = "SERVICE OPERATION [JSON|-]",
    .least_operands = 2,
    .most_operands = 3,
    .summary = "Calls an operation of a service and prints the result.",
    .notes = "With -, the JSON comes from standard input. A failure goes to standard error.\n"
             "Example: warren call calc add '{\"a\": 2, \"b\": 3}' --timeout 5s",
    .flags = flags,
    .run = run,
};
