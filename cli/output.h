/* Prints messages on standard output, bare or in a JSON envelope. One thread at a time. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "flag.h"
#include "report.h"

#include <warren/message.h>

extern bool output_in_envelopes;
extern bool output_is_raw;

#define ENVELOPE_FLAG                                                                              \
    {                                                                                              \
        "envelope", NULL, flag_switch, &output_in_envelopes,                                       \
            "Prints a JSON object with the metadata and the body."                                 \
    }

/* clang-format off */
#define RAW_FLAG                                                                                   \
    {"raw", NULL, flag_switch, &output_is_raw, "Prints the bytes as they are, adding no line ends."}
/* clang-format on */

/* Prints an error and returns false if both --raw and --envelope were given. */
bool output_check_flags(void);

/*
 * Takes ownership of `metadata`, an object with the envelope's first members. On failure it returns
 * false, and prints an error unless the pipe was closed.
 */
bool output_message(warren_message *message, json_t *metadata);

/* Prints `value` as one line of ASCII and releases it. The next flush reports a write error. */
void output_json(json_t *value);

/* The same for a value whose numbers are not measurements, and so keep their digits. */
void output_document(json_t *value, bool is_indented);

/* Whether the reader closed the pipe, as `head` does. Printing then fails with no message. */
bool output_has_no_reader(void);

/* Returns false if any output was not written. Prints an error unless the pipe was closed. */
bool output_flush(void);

/* The exit status after a failed write. A closed pipe counts as success. */
enum exit_status output_failure_status(void);

/* Flushes and returns `status`. If that is EXIT_DONE, a failed write can replace it. */
enum exit_status output_finish(enum exit_status status);

#endif
