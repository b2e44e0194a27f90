/*
 * Builds and checks a benchmark's numbered message bodies. Any thread, after benchmark_bodies_init.
 */
#ifndef CLI_BENCHMARK_BODY_H
#define CLI_BENCHMARK_BODY_H

#include <warren/message.h>

/*
 * Bodies have `size` bytes. They are raw, or with `as_json` a sample order that is built and parsed
 * for each message.
 */
bool benchmark_bodies_init(size_t size, bool as_json);
void benchmark_bodies_free(void);

/* Returns a new message. Only one thread may call it. */
warren_message *benchmark_message(uint64_t number);

bool benchmark_matches(warren_message *message, uint64_t number);

/* Returns a new reply that echoes `request`. */
warren_message *benchmark_echo(warren_message *request);

#endif
