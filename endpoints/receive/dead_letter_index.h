/* The dead letters of a quorum queue, oldest first.
 *
 * Reading such a queue moves each letter to its end, so an interrupted reader, or a letter that
 * arrives meanwhile, changes the queue's order. The index therefore goes once round the whole
 * queue, keeps what it sees, and sorts it. Removing letters takes another pass, as far as the last
 * of them.
 *
 * Any one thread but the I/O thread may use an index. */
#ifndef ENDPOINTS_RECEIVE_DEAD_LETTER_INDEX_H
#define ENDPOINTS_RECEIVE_DEAD_LETTER_INDEX_H

#include "channel/node.h"
#include "endpoints/receive/dead_letter_id.h"

struct dead_letter_index;
struct indexed_letter;

/* Reads the queue, and returns a new index that holds the queue's lock. The letters of a foreign
 * queue keep their routing keys.  */
struct dead_letter_index *dead_letter_index_open(warren_node *node, const char queue[NAME_SIZE],
                                                 bool is_foreign, warren_error *error);

/* Returns the letter after `letter`, or the oldest for NULL. Returns NULL after the last. */
struct indexed_letter *dead_letter_index_next(const struct dead_letter_index *index,
                                              const struct indexed_letter *letter);

const char *indexed_letter_id(const struct indexed_letter *letter);

/* The routing key that a foreign queue's letter has there. Otherwise empty. */
const char *indexed_letter_key(const struct indexed_letter *letter);

/* Returns a new reference to the letter's message, or NULL. Unless the queue is foreign, it has the
 * headers of origin.h. */
warren_message *dead_letter_index_read(const struct dead_letter_index *index,
                                       const struct indexed_letter *letter, warren_error *error);

/* Chooses a letter for the next two functions to remove. */
void dead_letter_index_mark(struct dead_letter_index *index, struct indexed_letter *letter);

/* The first looks for marked letters among the next `count` of the queue, and the second in all of
 * it. Both add to `removed`, even on failure. */
bool dead_letter_index_remove_near(struct dead_letter_index *index, size_t count, uint64_t *removed,
                                   warren_error *error);
bool dead_letter_index_remove_all(struct dead_letter_index *index, uint64_t *removed,
                                  warren_error *error);

/* Lets others read the queue. Nothing can be removed afterwards. Returns false if the broker may
 * have missed the last removals. */
bool dead_letter_index_unlock(struct dead_letter_index *index, warren_error *error);

void dead_letter_index_close(struct dead_letter_index *index);

#endif
