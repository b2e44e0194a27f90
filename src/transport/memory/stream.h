/*
 * A stream queue: a log that keeps its messages after delivery. Each consumer reads at its own
 * offset. The broker's lock guards it.
 */
#ifndef TRANSPORT_MEMORY_STREAM_H
#define TRANSPORT_MEMORY_STREAM_H

#include "transport/memory/queue.h"

/* Returns false if out of memory. */
bool mem_stream_append(struct mem_queue *queue, struct mem_routed_message routed);

/* The offset at which a new consumer begins. */
uint64_t mem_stream_locate(const struct mem_queue *queue, struct stream_start start);

/* Delivers what it can and drops messages beyond the limits. Returns when to call it again. */
instant mem_stream_advance(struct mem_queue *queue);

void mem_stream_clear(struct mem_queue *queue);

#endif
