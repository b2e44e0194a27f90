/* Prints messages on standard output, each as it was sent or in an envelope. One thread at a time.
 */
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

/* For a command with both flags. If it returns false, it has said why. */
bool output_check_flags(void);

/* Takes `metadata`, an object with the envelope's first members. If it returns false, it has said
 * why. */
bool output_message(warren_message *message, json_t *metadata);

/* New: the line that --envelope prints, or NULL once it has said why. Takes `metadata`. */
warren_message *output_envelope_of(warren_message *message, json_t *metadata);

/* Takes `value`, and prints it as a line of ASCII. The next flush tells whether that worked. */
void output_json(json_t *value);

/* Whether the reader of a pipe has left, as `head` does. Printing then fails without a word. */
bool output_has_no_reader(void);

/* Whether all that was printed has been written. If it returns false, it has said why. */
bool output_flush(void);

/* What a failure to print means: it is none if the reader has had enough. */
enum exit_status output_failure_status(void);

/* Flushes, and returns `status` unless the output's fate is worse. */
enum exit_status output_finish(enum exit_status status);

#endif
