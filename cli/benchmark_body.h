/* The numbered bodies that a benchmark sends and checks. Any thread, after benchmark_bodies_init.
 */
#ifndef CLI_BENCHMARK_BODY_H
#define CLI_BENCHMARK_BODY_H

#include <warren/message.h>

/* Bodies of `size` bytes: raw, or with `as_json` an order that is built and parsed each time. */
bool benchmark_bodies_init(size_t size, bool as_json);
void benchmark_bodies_free(void);

/* New. Only one thread makes them. */
warren_message *benchmark_message(uint64_t number);

bool benchmark_matches(warren_message *message, uint64_t number);

/* New: what an echo answers. */
warren_message *benchmark_echo(warren_message *request);

#endif
