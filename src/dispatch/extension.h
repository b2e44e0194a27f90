/* The private side of an extension: how a stage reaches a process's transaction hooks. */
#ifndef DISPATCH_EXTENSION_H
#define DISPATCH_EXTENSION_H

#include "dispatch/process.h"

#include <warren/extension.h>

struct warren_extension {
    struct handle handle;
    struct refcount refs; /* One for the handle, and one for a running transaction. */
    warren_process *process;
    warren_extension_options options;
    warren_transaction_hooks hooks;
    struct wait_group transactions;
};

/* Any thread. Whether an open extension gives the process its transaction hooks. */
bool extension_has_database(warren_process *process);

/* On the control thread. Returns that extension, whose close then waits for extension_leave. */
warren_extension *extension_enter_database(warren_process *process, warren_error *error);
void extension_leave(warren_extension *extension);

#endif
