/* What went wrong, as a plain value: copy it freely, and never free it. */
#ifndef WARREN_ERROR_H
#define WARREN_ERROR_H

#include <warren/api.h>

WARREN_BEGIN_API

typedef enum warren_error_kind {
    WARREN_OK,          /* Nothing has failed. */
    WARREN_FAILED,      /* The service, or an interceptor, answered with a failure. */
    WARREN_INVALID,     /* An argument, option or URL is wrong. Nothing was sent. */
    WARREN_TOO_LARGE,   /* A stated limit was passed. Nothing was sent. */
    WARREN_TIMEOUT,     /* The deadline passed. */
    WARREN_NOT_FOUND,   /* There is no such service, queue, exchange or route. */
    WARREN_UNREACHABLE, /* There is no connection to the broker. */
    WARREN_DENIED,      /* The broker refused the login or the action. */
    WARREN_CONFLICT,    /* The broker holds that name with other settings, or for someone else. */
    WARREN_UNCERTAIN,   /* The broker may or may not have it. */
    WARREN_FULL,        /* A buffer or a queue has no room now. */
    WARREN_CLOSED,      /* The handle was closed first. */
    WARREN_CANCELLED,   /* Someone cancelled it. */
    WARREN_DEADLOCK,    /* Only a thread that is waiting for it could have done it. */
    WARREN_WRONG_STATE, /* The handle's state does not allow this. */
    WARREN_NO_RESOURCE, /* The system has no memory, thread or descriptor to give. */
} warren_error_kind;

/* The room for an error's texts, each with its ending zero byte. */
enum {
    WARREN_ERROR_NAME_SIZE = 64,
    WARREN_ERROR_MESSAGE_SIZE = 512,
    WARREN_ERROR_DETAILS_SIZE = 2048,
};

typedef struct warren_error {
    warren_error_kind kind; /* What to branch on. */
    int code;               /* As in HTTP: 400, 404, 408, 500, 503, or an application's own. */
    bool retryable;         /* Whether the same action may succeed later. */
    char name[WARREN_ERROR_NAME_SIZE];       /* For programs: "not_found". */
    char message[WARREN_ERROR_MESSAGE_SIZE]; /* For people: names the cause. Cut to fit. */
    /* JSON text, or empty. Details that do not fit are left out here; callbacks and futures also
     * get the failure as a message, which is always whole. */
    char details[WARREN_ERROR_DETAILS_SIZE];
    uint64_t reserved[4];
} warren_error;

/* Fills in an application's failure, of kind WARREN_FAILED. A NULL `name` stands for the code's
 * usual one. Returns false, so that `return warren_error_set(...)` reports it. */
bool warren_error_set(warren_error *error, int code, const char *name, const char *format, ...)
    WARREN_PRINTF(4, 5);

WARREN_END_API

#endif
