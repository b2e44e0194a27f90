/* The connection options that every command has, and the node that they describe. Main thread. */
#ifndef CLI_CONNECTION_H
#define CLI_CONNECTION_H

#include "flag.h"
#include "report.h"

#include <warren/doctor.h>
#include <warren/process.h>

extern const struct flag connection_flags[];

/* Opens a node. Any failure to reach the broker, even a timeout, becomes WARREN_UNREACHABLE. */
warren_node *connection_open(warren_error *error);

/* Closes the node, and then reports `error`. */
enum exit_status connection_close(warren_node *node, const warren_error *error);

/*
 * Like warren_process_open and warren_basic, but they also install the keys of --key-file. The
 * process closes with the node.
 */
warren_process *connection_process(warren_node *node, const char *name,
                                   const warren_process_options *identity, warren_error *error);
warren_process *connection_basic(warren_node *node, warren_error *error);

/* Runs warren_diagnose with the options that connection_open uses. */
bool connection_diagnose(warren_finding_callback *callback, warren_diagnose_options diagnosis,
                         warren_error *error);

/* Whether the URL is mem://, which no other program can reach. */
bool connection_is_in_memory(void);

#endif
