/* The options with which `call` and `serve` say where a service is and how it talks. Main thread.
 */
#ifndef CLI_DIALECT_FLAGS_H
#define CLI_DIALECT_FLAGS_H

#include "flag.h"

#include <warren/dialect.h>

extern const warren_dialect *service_dialect; /* NULL for Warren's own. */
extern bool service_is_foreign;

flag_reader flag_dialect;

/* clang-format off */
#define DIALECT_FLAGS                                                                              \
    {"foreign", NULL, flag_switch, &service_is_foreign,                                            \
     "SERVICE is a queue's whole name at the broker."},                                            \
    {"dialect", "NAME", flag_dialect, NULL,                                                        \
     "The wire convention: warren, plain, celery, nameko or nest."}
/* clang-format on */

/* Whether the service's queue is SPACE.rpc.NAME. A Nameko service is never in the space. */
bool service_is_in_space(void);

#endif
