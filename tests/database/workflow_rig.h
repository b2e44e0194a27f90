/* What the tests of workflows share: steps that record their effects in a table. Whatever goes
 * wrong fails the test. */
#ifndef DATABASE_WORKFLOW_RIG_H
#define DATABASE_WORKFLOW_RIG_H

#include "database/store.h"

/* Creates the table of effects. */
void effects_create(struct store store);

/* In the running transaction, adds the word "PREFIXNAME" to the effects of that instance. */
void effects_add(const char *id, const char *prefix, const char *name);

/* The instance's words in order, with a space between them. Borrowed until the next call. */
const char *effects_of(struct store store, const char *id);

/* A step with the effect "NAME", and a compensation with the effect "-NAME". */
warren_step_function record_step, record_compensation;

/* Fails for good, after its effect, with a 402 named "declined". */
warren_step_function decline;

#define RECORDED_STEP(name)                                                                        \
    { name, record_step, record_compensation }

#endif
