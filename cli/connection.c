/* Opens the node that --url and --space describe. Main thread. */
#include "connection.h"

#include <stdlib.h>
#include <string.h>

static const char *url;
static warren_node_options options = {.name = "warren command"};

const struct flag connection_flags[] = {
    {"url", "URL", flag_text, &url, "The broker. Default: WARREN_URL, else amqp://localhost."},
    {"space", "NAME", flag_text, &options.space,
     "Prefixes queues and exchanges. Default: WARREN_SPACE, else warren."},
    {0},
};

warren_node *connection_open(warren_error *error) {
    warren_node *node = warren_node_open(url, &options, error);
    if (!node && (error->kind == WARREN_TIMEOUT || error->kind == WARREN_NOT_FOUND))
        error->kind = WARREN_UNREACHABLE;
    return node;
}

bool connection_is_in_memory(void) {
    const char *chosen = url ? url : getenv("WARREN_URL");
    return chosen && strncasecmp(chosen + strspn(chosen, " \t"), "mem:", strlen("mem:")) == 0;
}
