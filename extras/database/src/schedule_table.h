/* The statements on warren_schedules. Each runs in a transaction, on the control thread. */
#ifndef DATABASE_SCHEDULE_TABLE_H
#define DATABASE_SCHEDULE_TABLE_H

#include "schema.h"

extern const struct table schedule_table;

/* What names a row, and what a worker writes in its column `timetable`. */
struct schedule_key {
    const char *name;
    const char *timetable;
};

struct schedule_row {
    int64_t done_until_ms; /* No slot at or before this time will run again. */
    /* These are 0 unless the latest attempt failed. */
    int64_t failed_slot_ms;
    int64_t attempts;
    int64_t retry_at_ms;
};

enum schedule_lock {
    SCHEDULE_NOT_LOCKED, /* The row is missing, or another worker has locked it. */
    SCHEDULE_LOCKED,
    SCHEDULE_LOCKED_WITH_OTHER_TIMETABLE,
};

/* The clock that all workers share: PostgreSQL's, or that of the machine with the SQLite file. */
bool schedule_read_clock(struct sql_connection *connection, int64_t *now_ms, warren_error *error);

/* Reads the row, and locks it until the transaction ends. It does not wait for another worker. */
bool schedule_lock_row(struct sql_connection *connection, struct schedule_key key,
                       struct schedule_row *row, enum schedule_lock *lock, warren_error *error);

/* Finds the first slot after `after_ms` by the timetable that the row has. It leaves `slot_ms`
 * alone if that timetable cannot be read. */
bool schedule_read_next_slot(struct sql_connection *connection, const char *name, int64_t after_ms,
                             int64_t *slot_ms, warren_error *error);

/* Does nothing if the row is there. */
bool schedule_insert_row(struct sql_connection *connection, struct schedule_key key,
                         int64_t done_until_ms, bool *is_inserted, warren_error *error);

/* Does nothing unless the row is still as `expected`. `cause` is NULL unless an attempt failed. */
bool schedule_update_row(struct sql_connection *connection, struct schedule_key key,
                         const struct schedule_row *expected, const struct schedule_row *row,
                         const char *cause, bool *is_updated, warren_error *error);

#endif
