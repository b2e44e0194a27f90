/* Works out how many packs a consumer needs at once to keep its handlers busy. It only calculates:
 * pack_share.h acts on the result. The I/O thread owns it. */
#ifndef CHANNEL_PACK_DEMAND_H
#define CHANNEL_PACK_DEMAND_H

#include <stddef.h>
#include <stdint.h>

/* Zero it for each channel. */
struct pack_demand {
    size_t deliveries; /* Recent ones. A plain message is a delivery of one part. */
    size_t parts;      /* In those. */
    double round_trip_seconds;
};

/* It counts as one part until pack_demand_note_parts says otherwise. */
void pack_demand_note_delivery(struct pack_demand *demand);

static inline void pack_demand_note_parts(struct pack_demand *demand, size_t count) {
    demand->parts += count - 1;
}

/* These two need a delivery first. */
static inline double pack_demand_mean_parts(const struct pack_demand *demand) {
    return (double)demand->parts / (double)demand->deliveries;
}

/* The packs that hold `prefetch` parts and what handlers settle, at `rate` parts a second, until
 * the broker has replaced a pack. It is at most `prefetch`. */
uint16_t pack_demand_packs(const struct pack_demand *demand, uint16_t prefetch, double rate);

#endif
