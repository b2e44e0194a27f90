/* `warren services`: lists the live services, with their workers and backlog. Main thread. */
#include "command.h"
#include "connection.h"
#include "display/format.h"
#include "output.h"

#include <limits.h>

enum { NUMBER_WIDTH = 9, MAX_NAME_WIDTH = 40 };

static warren_discovery_options options;
static bool in_json;

static const struct flag flags[] = {
    {"wait", "DURATION", flag_duration, &options.timeout_ms,
     "How long the workers have to answer. Default: 500ms."},
    {"json", NULL, flag_switch, &in_json, "Prints a JSON object for each service."},
    {0},
};

static void print_json(const warren_service_info *service) {
    json_t *names = json_array();
    for (const warren_operation_info *each = service->operations; each; each = each->next)
        json_array_append_new(names, json_string(each->name));
    json_t *line =
        json_pack("{s:s, s:I, s:I, s:I, s:o, s:I, s:I, s:I, s:o}", "service", service->name,
                  "workers", (json_int_t)service->workers, "paused", (json_int_t)service->paused,
                  "stuck", (json_int_t)service->stuck, "backlog",
                  service->backlog < 0 ? json_null() : json_integer(service->backlog), "in_flight",
                  (json_int_t)service->in_flight, "calls", (json_int_t)service->counts.total,
                  "failed", (json_int_t)service->counts.failed, "operations", names);
    output_json(line);
}

static void print_row(struct writer *writer, const warren_service_info *service, int name_width) {
    /* Never truncate a name, because users copy it. */
    writer_write(writer, PLAIN, service->name);
    writer_skip(writer, name_width - writer->column);
    writer_align_right(writer, PLAIN, format_count(service->workers).text, NUMBER_WIDTH);
    writer_align_right(writer, PLAIN, format_count(backlog_of(service)).text, NUMBER_WIDTH);
    writer_skip(writer, 2);
    for (const warren_operation_info *each = service->operations; each; each = each->next)
        writer_printf(writer, PLAIN, "%s%s", each->name, each->next ? ", " : "");
    if (service->stuck)
        writer_printf(writer, PLAIN, "  (%u stuck)", service->stuck);
    if (service->paused)
        writer_printf(writer, PLAIN, "  (%u paused)", service->paused);
    writer_end_line(writer);
}

static void print_table(const warren_service_info *services) {
    int name_width = text_width("SERVICE");
    for (const warren_service_info *each = services; each; each = each->next) {
        const int width = text_width(each->name);
        name_width = width > name_width && width <= MAX_NAME_WIDTH ? width : name_width;
    }
    struct writer writer = {stdout, INT_MAX};
    writer_align_left(&writer, PLAIN, "SERVICE", name_width);
    writer_align_right(&writer, PLAIN, "WORKERS", NUMBER_WIDTH);
    writer_align_right(&writer, PLAIN, "BACKLOG", NUMBER_WIDTH);
    writer_write(&writer, PLAIN, "  OPERATIONS");
    writer_end_line(&writer);
    for (const warren_service_info *each = services; each; each = each->next)
        print_row(&writer, each, name_width);
}

static enum exit_status run(const char *const *operands) {
    warren_error error = {0};
    warren_node *node = connection_open(&error);
    warren_survey *survey = warren_discover(node, &options, &error);
    if (survey && !survey->services)
        complain("no service answered in the space \"%s\"", warren_node_space(node));
    else if (survey && !in_json)
        print_table(survey->services);
    else if (survey)
        for (const warren_service_info *each = survey->services; each; each = each->next)
            print_json(each);
    warren_survey_free(survey);
    return output_finish(connection_close(node, &error));
}

const struct command services_command = {
    .name = "services",
    .operands = "",
    .summary = "Lists the live services, with their workers and backlog.",
    .notes = "The backlog is the requests that wait at the broker, which no worker holds yet.\n"
             "Example: warren services --json",
    .flags = flags,
    .run = run,
};
