/* Checks a decoded message against the limits in its .proto file. See walk.h for threads. */
#ifndef PROTOBUF_LIMITS_CHECK_H
#define PROTOBUF_LIMITS_CHECK_H

#include "field.h"

/* The error is that of walk_report. */
bool limits_check(message_type *type, const void *message, warren_error *error);

#endif
