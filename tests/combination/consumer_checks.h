/* Tries whether the workers' consumers still have their options, after all the faults of a run. The
 * workers must be idle. Main thread. */
#ifndef COMBINATION_CONSUMER_CHECKS_H
#define COMBINATION_CONSUMER_CHECKS_H

/* The broker must refuse another consumer. */
void check_exclusive(void);

/* A consumer of a lower priority must be passed over. */
void check_consumer_priority(void);

#endif
