/* Counts what became of the lines that a command has sent. Call these on the main thread. */
#ifndef CLI_LINE_OUTCOMES_H
#define CLI_LINE_OUTCOMES_H

#include <warren/publisher.h>

struct line_outcomes {
    uint64_t confirmed;
    uint64_t refused;     /* For their size, or because no queue took them. */
    uint64_t uncertain;   /* Any other failure. These may have reached a queue. */
    uint64_t failed_line; /* The first, or 0. */
    warren_error error;   /* That line's. */
};

/* Fills in the options that have one line counted. Returns false without memory. */
bool line_outcomes_expect(uint64_t line, warren_publish_options *options);

/* For a line that the publisher did not accept. */
void line_outcomes_forget(const warren_publish_options *options);

/* Never waits. */
bool line_outcomes_have_failure(void);

/* Waits until `count` lines have an outcome. The publisher's timeout bounds that. */
struct line_outcomes line_outcomes_await(uint64_t count);

#endif
