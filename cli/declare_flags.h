/* The options that `queue declare` and `exchange declare` share. Main thread. */
#ifndef CLI_DECLARE_FLAGS_H
#define CLI_DECLARE_FLAGS_H

#include "flag.h"

#include <warren/message.h>

extern json_t *declare_arguments; /* An object, or NULL if there is no --arg. */

flag_reader flag_argument;

/* If the broker has refused a declaration for its durability, names the option to change. */
void declare_add_hint(warren_error *error, bool is_transient);

/* clang-format off */
#define DECLARE_FLAGS(options, last_user)                                                          \
    {"transient", NULL, flag_switch, &(options).transient,                                         \
     "It does not outlast a restart of the broker."},                                              \
    {"auto-delete", NULL, flag_switch, &(options).auto_delete,                                     \
     "The broker deletes it when its last " last_user " goes."},                                   \
    {"arg", "KEY=VALUE", flag_argument, NULL,                              \
     "Adds an argument: JSON if it parses, else text. May be repeated."}
/* clang-format on */

#endif
