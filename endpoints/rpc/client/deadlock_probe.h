/* Detects a deadlock among separate requests, which no one wait chain shows. */
#ifndef ENDPOINTS_RPC_CLIENT_DEADLOCK_PROBE_H
#define ENDPOINTS_RPC_CLIENT_DEADLOCK_PROBE_H

struct call;
struct deadlock_probe;

/* On the caller's thread, once a call is submitted whose wait chain blocks a server of the called
 * queue. `consumers` is the broker's count for that queue, or 0 if it is unknown. Without memory
 * this does nothing, and a deadlock ends in a timeout. */
void deadlock_probe_start(struct call *call, unsigned consumers);

/* On the I/O thread, when its call ends. Frees the probe. */
void deadlock_probe_end(struct deadlock_probe *probe);

#endif
