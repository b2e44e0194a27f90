/* A transaction that Warren begins around the application's code, on the control thread. An error
 * that is `retryable` means that the database is busy, away or full, and that the work must wait.
 */
#ifndef DATABASE_TRANSACTION_H
#define DATABASE_TRANSACTION_H

#include "database.h"

/* Makes the database current. If this succeeds, end it with one of the last two below. */
bool transaction_begin(warren_database *database, warren_error *error);

/* Call this before a statement that follows the application's. It fails if the transaction can no
 * longer commit. Outside Warren's transactions it succeeds. */
bool transaction_check(warren_database *database, warren_error *error);

/* Keeps Warren's transaction, if one is open, from committing. Returns false. */
bool transaction_fail(warren_database *database, const warren_error *cause, warren_error *error);

/* Marks a point in the transaction. There is one at a time, and it lasts until the end. */
bool transaction_set_savepoint(warren_database *database, warren_error *error);

/* Undoes what followed that point, a failure included. It fails if the database was busy, away or
 * full, or if the application has ended the transaction. */
bool transaction_roll_back_to_savepoint(warren_database *database, warren_error *error);

/* Rolls back if it fails. After a retryable error, it may have committed all the same. */
bool transaction_commit(warren_database *database, warren_error *error);

/* Returns false if the database was busy, away or full during the transaction. */
bool transaction_roll_back(warren_database *database, warren_error *error);

#endif
