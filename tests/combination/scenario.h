/* One run: rounds of messages with faults in their midst, and then the invariants. */
#ifndef COMBINATION_SCENARIO_H
#define COMBINATION_SCENARIO_H

/* Once in a process, since the run's state is global. Whatever goes wrong fails the test. */
void scenario_run(unsigned seed, int transport);

#endif
