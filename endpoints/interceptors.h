/* Running a process's interceptor chains. Any thread: the chains only ever grow. */
#ifndef ENDPOINTS_INTERCEPTORS_H
#define ENDPOINTS_INTERCEPTORS_H

#include "dispatch/process.h"

#include <warren/interceptor.h>

/* Passes an unsealed message through the outbound chain. */
bool intercept_outbound(const warren_process *process, const warren_envelope *envelope,
                        warren_error *refusal);

/* Passes a received message through the inbound chain. Since others may share that message, the
 * reference in `*message` is swapped for a copy first. `envelope.message` is not read. */
bool intercept_inbound(const warren_process *process, warren_envelope envelope,
                       warren_message **message, warren_error *refusal);

#endif
