/* `warren describe`: prints a service's operations, as one worker reports them. Main thread. */
#include "asyncapi.h"
#include "command.h"
#include "connection.h"
#include "contract.h"
#include "output.h"

#include <warren/discovery.h>
#include <warren/queue.h>

enum { DEFAULT_WAIT_MS = 2000 };

static warren_discovery_options options = {.timeout_ms = DEFAULT_WAIT_MS, .count = 1};
static bool in_json;
static bool in_asyncapi;

static const struct flag flags[] = {
    {"wait", "DURATION", flag_duration, &options.timeout_ms,
     "How long to wait for a worker's answer. Default: 2s."},
    {"json", NULL, flag_switch, &in_json, "Prints one JSON object."},
    {"asyncapi", NULL, flag_switch, &in_asyncapi, "Prints an AsyncAPI 3 document, in JSON."},
    {0},
};

/*
 * No worker answered. The service's queue shows whether the name is wrong, the service has no
 * workers, or its workers are just not answering.
 */
static enum exit_status explain_no_answer(warren_node *node, warren_error *error) {
    warren_queue_stats stats = {0};
    warren_queue *queue =
        warren_queue_open(node, WARREN_SERVICE_QUEUE, options.service, NULL, error);
    if (!warren_queue_get_stats(queue, &stats, error)) {
        if (error->kind != WARREN_NOT_FOUND)
            return report(error);
        complain("there is no service \"%s\" in the space \"%s\"", options.service,
                 warren_node_space(node));
        return EXIT_NOT_FOUND;
    }
    if (stats.consumers == 0) {
        complain("the service \"%s\" has no workers", options.service);
        return EXIT_NOT_FOUND;
    }
    complain("no worker of \"%s\" described itself within %u ms", options.service,
             options.timeout_ms);
    return EXIT_TIMEOUT;
}

static enum exit_status run(const char *const *operands) {
    if (in_json && in_asyncapi) {
        complain("--json and --asyncapi are two formats; choose one");
        return EXIT_USAGE;
    }
    options.service = operands[0];
    warren_error error = {0};
    warren_node *node = connection_open(&error);
    warren_survey *survey = warren_discover(node, &options, &error);
    const json_t *worker = survey ? contract_find(survey, options.service) : NULL;
    enum exit_status status = EXIT_DONE;
    if (!survey)
        status = report(&error);
    else if (!worker)
        status = explain_no_answer(node, &error);
    else if (in_json || in_asyncapi)
        output_document(in_json ? contract_to_json(worker) : asyncapi_document(worker),
                        in_asyncapi);
    else
        contract_print(worker);
    warren_survey_free(survey);
    warren_node_close(node);
    return output_finish(status);
}

const struct command describe_service_command = {
    .name = "describe",
    .operands = "SERVICE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Shows a service's operations, with their parameters or types, and descriptions.",
    .notes =
        "A ? marks an optional parameter, and ... an operation that takes any other arguments.\n"
        "Example: warren describe calc",
    .flags = flags,
    .run = run,
};
