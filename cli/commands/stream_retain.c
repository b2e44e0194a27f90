/*
 * `warren stream retain` and `warren stream delete`: start and stop storing a route's packets at
 * the broker. Main thread.
 */
#include "command.h"
#include "connection.h"
#include "stream_flags.h"

static const char *point;
static warren_retention retention;

static enum exit_status retain(const char *const *operands) {
    warren_error error = {0};
    warren_node *node = connection_open(&error);
    warren_stream_retain(node, point, operands[0], &retention, &error);
    return connection_close(node, &error);
}

static enum exit_status delete_stream(const char *const *operands) {
    warren_error error = {0};
    warren_node *node = connection_open(&error);
    warren_stream_delete(node, point, operands[0], &error);
    return connection_close(node, &error);
}

const struct command stream_retain_command = {
    .name = "stream retain",
    .operands = "ROUTE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Has the broker keep a route's packets from now on.",
    .notes = "With * or #, all that ROUTE matches goes into one stream, read by the same ROUTE.\n"
             "Example: warren stream retain '*.wind' --retain-size 500MB",
    .flags = (const struct flag[]){POINT_FLAG(&point), RETENTION_FLAGS(retention), {0}},
    .run = retain,
};

const struct command stream_delete_command = {
    .name = "stream delete",
    .operands = "ROUTE",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "Deletes the packets that are kept for a route, and keeps no more.",
    .notes = "Example: warren stream delete oslo.wind",
    .flags = (const struct flag[]){POINT_FLAG(&point), {0}},
    .run = delete_stream,
};
