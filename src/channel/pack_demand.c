/* Works out how many packs a consumer needs at once. The I/O thread owns it. */
#include "channel/pack_demand.h"

#include <sys/param.h>

enum { RECENT_DELIVERIES = 64, ROUND_TRIPS = 2 };

/* For what a round trip does not show, such as a thread that waits for a core.
 */
static const double MARGIN_SECONDS = 0.005;
static const double LONGEST_ROUND_TRIP_SECONDS = 0.5;

void pack_demand_note_delivery(struct pack_demand *demand) {
    if (demand->deliveries == RECENT_DELIVERIES) {
        demand->deliveries /= 2;
        demand->parts /= 2;
    }
    demand->deliveries++;
    demand->parts++;
}

uint16_t pack_demand_packs(const struct pack_demand *demand, uint16_t prefetch, double rate) {
    const double seconds =
        MARGIN_SECONDS + ROUND_TRIPS * MIN(demand->round_trip_seconds, LONGEST_ROUND_TRIP_SECONDS);
    const uint64_t parts = prefetch + (uint64_t)(rate * seconds);
    /* One more, since a pack keeps its place until its last part is settled. */
    const uint64_t packs = howmany(parts * demand->deliveries, demand->parts) + 1;
    return (uint16_t)MIN(packs, prefetch);
}
