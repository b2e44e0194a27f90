/* `warren describe`: prints a service's operations, as one worker reports them. Main thread. */
#include "command.h"
#include "connection.h"
#include "display/writer.h"
#include "output.h"

#include <limits.h>
#include <string.h>
#include <warren/discovery.h>
#include <warren/queue.h>

enum { DEFAULT_WAIT_MS = 2000, INDENT = 4 };

static warren_discovery_options options = {.timeout_ms = DEFAULT_WAIT_MS, .count = 1};
static bool in_json;

static const struct flag flags[] = {
    {"wait", "DURATION", flag_duration, &options.timeout_ms,
     "How long to wait for a worker's answer. Default: 2s."},
    {"json", NULL, flag_switch, &in_json, "Prints one JSON object."},
    {0},
};

static json_t *params_to_json(const warren_operation_info *operation) {
    json_t *params = operation->takes_anything ? json_null() : json_array();
    for (const warren_param_info *each = operation->params; each; each = each->next)
        json_array_append_new(params, json_pack("{s:s, s:s, s:b}", "name", each->name, "type",
                                                each->type, "optional", each->is_optional));
    return params;
}

static void print_json(const warren_service_info *service) {
    json_t *operations = json_array();
    for (const warren_operation_info *each = service->operations; each; each = each->next)
        json_array_append_new(operations,
                              json_pack("{s:s, s:s, s:o}", "name", each->name, "description",
                                        each->description, "params", params_to_json(each)));
    json_t *object = json_pack("{s:s, s:o}", "service", service->name, "operations", operations);
    output_json(object);
}

/* Indents every line, so that none can be mistaken for an operation. */
static void print_description(struct writer *writer, const char *description) {
    char *copy = strdup(description);
    char *rest = NULL;
    for (const char *line = copy ? strtok_r(copy, "\r\n", &rest) : NULL; line;
         line = strtok_r(NULL, "\r\n", &rest)) {
        writer_skip(writer, INDENT);
        writer_write(writer, PLAIN, line);
        writer_end_line(writer);
    }
    free(copy);
}

static void print_operation(struct writer *writer, const warren_service_info *service,
                            const warren_operation_info *operation) {
    writer_printf(writer, PLAIN, "%s.%s(%s", service->name, operation->name,
                  operation->takes_anything ? "..." : "");
    for (const warren_param_info *each = operation->params; each; each = each->next)
        writer_printf(writer, PLAIN, "%s%s: %s%s", each->name, each->is_optional ? "?" : "",
                      each->type, each->next ? ", " : "");
    writer_write(writer, PLAIN, ")");
    writer_end_line(writer);
    print_description(writer, operation->description);
}

static void print_service(const warren_service_info *service) {
    struct writer writer = {stdout, INT_MAX};
    for (const warren_operation_info *each = service->operations; each; each = each->next)
        print_operation(&writer, service, each);
}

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
    options.service = operands[0];
    warren_error error = {0};
    warren_node *node = connection_open(&error);
    warren_survey *survey = warren_discover(node, &options, &error);
    enum exit_status status = EXIT_DONE;
    if (!survey)
        status = report(&error);
    else if (!survey->services)
        status = explain_no_answer(node, &error);
    else if (in_json)
        print_json(survey->services);
    else
        print_service(survey->services);
    warren_survey_free(survey);
    warren_node_close(node);
    return output_finish(status);
}

const struct command describe_service_command = {
    .name = "describe",
    .operands = "SERVICE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Shows a service's operations, with their parameters and descriptions.",
    .notes = "A ? marks an optional parameter, and (...) an operation that takes any body.\n"
             "Example: warren describe calc",
    .flags = flags,
    .run = run,
};
