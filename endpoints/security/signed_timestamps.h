/*
 * Lists the timestamps that a message may have had when it was signed, for a broker whose
 * interceptor has since added or overwritten them. The MAC decides which are right. No state.
 */
#ifndef ENDPOINTS_SECURITY_SIGNED_TIMESTAMPS_H
#define ENDPOINTS_SECURITY_SIGNED_TIMESTAMPS_H

#include "core/timestamps.h"

#include <warren/interceptor.h>

enum { MOST_TIMESTAMP_CANDIDATES = 48 };

/* The likeliest come first. There is at least one. */
struct timestamp_candidates {
    size_t count;
    struct timestamps items[MOST_TIMESTAMP_CANDIDATES];
};

void signed_timestamps_list(struct timestamp_candidates *candidates,
                            const warren_envelope *envelope);

#endif
