/* The private side of a schedule. Any thread. */
#ifndef DATABASE_SCHEDULE_H
#define DATABASE_SCHEDULE_H

#include <warren/schedule.h>

/* As warren_schedule_open, but the schedule does not stop with its database. It waits for the next
 * one that is opened on the process, as a transactional handler does. */
warren_schedule *schedule_open_following_process(warren_database *database, const char *name,
                                                 warren_schedule_job *job,
                                                 const warren_schedule_options *options,
                                                 warren_error *error);

#endif
