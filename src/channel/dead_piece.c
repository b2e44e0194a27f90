/* Cuts a dead letter into pieces. No state. */
#include "channel/dead_piece.h"

#include "core/headers.h"
#include "core/text.h"

enum { REASON_WITH_NOTE_SIZE = 2048 };

bool is_dead_letter(const warren_message *message) {
    return warren_message_header(message, HEADER_DEAD_REASON) != NULL;
}

warren_message *dead_piece_new(warren_message *letter, size_t offset, size_t piece_size) {
    const size_t number = offset / piece_size + 1;
    const size_t count = (letter->size + piece_size - 1) / piece_size;
    char reason[REASON_WITH_NOTE_SIZE];
    text_format(reason, sizeof reason,
                "%s (piece %zu of %zu: the body has %zu bytes; the broker's max_message_size is "
                "%zu)",
                warren_message_header(letter, HEADER_DEAD_REASON), number, count, letter->size,
                piece_size);
    warren_message *piece = message_clone(letter);
    warren_message_set_body(piece, letter->body + offset,
                            number < count ? piece_size : letter->size - offset,
                            message_text(letter, PROPERTY_CONTENT_TYPE));
    /* Whoever joins the pieces needs it. */
    message_set_text(piece, PROPERTY_CONTENT_ENCODING,
                     message_text(letter, PROPERTY_CONTENT_ENCODING));
    warren_message_set_header(piece, HEADER_DEAD_REASON, reason);
    /* Dead letters of the same time are sorted by their serials. */
    int64_t serial = 0;
    warren_message_header_integer(letter, HEADER_DEAD_SERIAL, &serial);
    warren_message_set_header_integer(piece, HEADER_DEAD_SERIAL,
                                      (int64_t)((uint64_t)serial + number));
    /* A handler must not get a piece, so it names no queue to be replayed to. */
    warren_message_remove_header(piece, HEADER_DEAD_QUEUE);
    message_seal(piece);
    return piece;
}
