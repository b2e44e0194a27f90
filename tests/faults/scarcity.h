/* Makes allocations fail: Warren's own, through the linker's --wrap, and jansson's and libevent's.
 * Any thread. Check allocates too, so no assertion may run while memory is scarce. */
#ifndef FAULTS_SCARCITY_H
#define FAULTS_SCARCITY_H

#include <stdbool.h>

/* After `granted` more allocations one fails, or with `is_lasting` all do. */
void scarcity_begin(long granted, bool is_lasting);

bool scarcity_has_struck(void);

/* Returns whether any allocation failed. */
bool scarcity_end(void);

#endif
