/* Opens the node that --url and --space describe. Main thread. */
#include "connection.h"

#include <stdlib.h>
#include <string.h>
#include <warren/security.h>

static const char *url;
static const char *key_file;
static warren_node_options options = {.name = "warren command"};

const struct flag connection_flags[] = {
    {"url", "URL", flag_text, &url, "The broker. Default: WARREN_URL, else amqp://localhost."},
    {"space", "NAME", flag_text, &options.space,
     "Prefixes queues and exchanges. Default: WARREN_SPACE, else warren."},
    {"key-file", "PATH", flag_text, &key_file, "Signs and verifies messages with its keys."},
    {0},
};

warren_node *connection_open(warren_error *error) {
    warren_node *node = warren_node_open(url, &options, error);
    if (!node && (error->kind == WARREN_TIMEOUT || error->kind == WARREN_NOT_FOUND))
        error->kind = WARREN_UNREACHABLE;
    return node;
}

enum exit_status connection_close(warren_node *node, const warren_error *error) {
    warren_node_close(node);
    return report(error);
}

bool connection_diagnose(warren_finding_callback *callback, warren_diagnose_options diagnosis,
                         warren_error *error) {
    diagnosis.node = &options;
    return warren_diagnose(url, callback, &diagnosis, error);
}

static warren_process *with_keys(warren_process *process, warren_error *error) {
    return !key_file || warren_sign_with_file(process, key_file, NULL, error) ? process : NULL;
}

warren_process *connection_process(warren_node *node, const char *name,
                                   const warren_process_options *identity, warren_error *error) {
    return with_keys(warren_process_open(node, name, identity, error), error);
}

warren_process *connection_basic(warren_node *node, warren_error *error) {
    return with_keys(warren_basic(node), error);
}

bool connection_is_in_memory(void) {
    const char *chosen = url ? url : getenv("WARREN_URL");
    return chosen && strncasecmp(chosen + strspn(chosen, " \t"), "mem:", strlen("mem:")) == 0;
}
