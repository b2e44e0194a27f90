/* Turns a command's patterns and --match options into bindings. Main thread. */
#ifndef CLI_BINDINGS_H
#define CLI_BINDINGS_H

#include "flag.h"

#include <warren/exchange.h>

extern struct pairs bindings_matches;
extern bool bindings_match_any;

/* clang-format off */
#define MATCH_FLAGS                                                                                \
    {"match", "KEY=VALUE", flag_pair, &bindings_matches,                                           \
     "For a headers exchange: needs this header. May be repeated."},                               \
    {"match-any", NULL, flag_switch, &bindings_match_any, "One --match is enough."}
/* clang-format on */

/* `exchange` is the value of --exchange, or NULL. On bad usage it prints an error. */
bool bindings_check_flags(const char *exchange);

/* Opens the exchange to bind to, as foreign_exchange_open does, and checks `patterns` against its
 * type. They end with NULL. */
warren_exchange *bindings_open_source(warren_node *node, const char *name,
                                      const char *const *patterns, warren_error *error);

/* Adds or removes one binding. Takes `arguments`, which may be NULL. */
typedef bool binding_change(void *state, const char *pattern, json_t *arguments,
                            warren_error *error);

/*
 * Calls `change` for each binding, until one fails. `patterns` ends with NULL. With no pattern and
 * no --match, the one binding takes every message of a fanout, topic or headers exchange.
 */
bool bindings_apply(const char *const *patterns, binding_change *change, void *state,
                    warren_error *error);

#endif
