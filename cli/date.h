/* Parses a date and a time as ISO 8601 writes them. No state. */
#ifndef CLI_DATE_H
#define CLI_DATE_H

#include <warren/api.h>

/*
 * Parses 2030-01-31, 2030-01-31T09:00 or 2030-01-31T09:00:00.250Z into milliseconds since the
 * epoch. The time is local unless it has a zone. Prints no error.
 */
bool date_read(const char *text, int64_t *milliseconds);

#endif
