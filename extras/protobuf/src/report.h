/* Fills in errors with the kinds and names that the core library uses. Each returns false. */
#ifndef PROTOBUF_REPORT_H
#define PROTOBUF_REPORT_H

#include <warren/error.h>

enum { BAD_REQUEST = 400, INTERNAL_ERROR = 500, UNAVAILABLE = 503 };

bool report_invalid(warren_error *error, const char *format, ...) WARREN_PRINTF(2, 3);
bool report_no_memory(warren_error *error);

/* For a NULL handle. It keeps the error of the call that failed to give one. */
bool report_null(warren_error *error, const char *what);

#endif
