/* Prints messages on standard output, each as it was sent or in an envelope. One thread at a time.
 */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include "flag.h"

#include <warren/message.h>

extern bool output_in_envelopes;

#define ENVELOPE_FLAG                                                                              \
    {                                                                                              \
        "envelope", NULL, flag_switch, &output_in_envelopes,                                       \
            "Prints a JSON object with the metadata and the body."                                 \
    }

/* Takes `metadata`, an object with the envelope's first members. If it returns false, it has said
 * why. */
bool output_message(warren_message *message, json_t *metadata);

/* New: the line that --envelope prints, or NULL once it has said why. Takes `metadata`. */
warren_message *output_envelope_of(warren_message *message, json_t *metadata);

/* Whether the reader of a pipe has left, as `head` does. Printing then fails without a word. */
bool output_has_no_reader(void);

/* Whether all that was printed has been written. If it returns false, it has said why. */
bool output_flush(void);

#endif
