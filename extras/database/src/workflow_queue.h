/* Sending the messages that tell a workflow's workers to move an instance on. On the thread that is
 * using the connection. */
#ifndef DATABASE_WORKFLOW_QUEUE_H
#define DATABASE_WORKFLOW_QUEUE_H

#include "workflow_table.h"

/* A workflow's name follows this in the name of its queue, and in that of its schedule. */
#define WORKFLOW_PREFIX "workflow."

/* Refuses a name that a workflow cannot have. */
bool workflow_check_name(const char *name, warren_error *error);

/* Adds the row of a new instance, with the current conversation, and sends its first message. It
 * does nothing if the instance exists. */
bool workflow_insert_and_send(warren_database *database, struct instance *instance,
                              warren_error *error);

/* Writes a changed instance back, and sends its next message. */
bool workflow_update_and_send(warren_database *database, struct instance *instance,
                              warren_error *error);

/* Sends a message for each instance that is due, and deletes those that have expired. */
bool workflow_sweep(warren_database *database, const char *workflow, warren_error *error);

#endif
