/* The bank's programs, as child processes that are started again when they are killed. Whatever
 * goes wrong fails the test. The test's thread. */
#ifndef BANK_PROGRAMS_H
#define BANK_PROGRAMS_H

/* The programs' numbers. Each worker has a relay of its own too. */
enum {
    WORKER_COUNT = 3,
    RELAY_COUNT = 2, /* `warren outbox relay`, after the workers. */
    EVENT_CONSUMER = WORKER_COUNT + RELAY_COUNT,
    PROGRAM_COUNT,
};

/* Starts them all, and returns when they are ready. It borrows both addresses. */
void programs_start(const char *broker_url, const char *database_address);

/* Starts again any that could not start, as during an outage. One that ends by itself after it was
 * ready fails the test. */
void programs_supervise(void);

/* These wait until their targets are ready, send SIGKILL, and start them again without waiting. */
void programs_kill(int number);
void programs_kill_all(void);

/* Sends SIGTERM. Each must exit with 0. */
void programs_stop(void);

/* Prints what each has logged since it last started. WARREN_TEST_LOG=1 does so when one ends. */
void programs_print_logs(void);

#endif
