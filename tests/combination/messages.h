/* Makes the messages of a run, and checks that they arrive whole. Any thread. */
#ifndef COMBINATION_MESSAGES_H
#define COMBINATION_MESSAGES_H

#include <warren/message.h>

/* New: the message of that number. */
warren_message *messages_make(int number);

/* For a pool or an ordering. Fails the test unless the body is one that messages_make made. */
int messages_number(const warren_message *message);

/* The same, and the headers and properties must be whole too. A dead letter has no expiration. */
int messages_check(const warren_message *message, bool is_dead_letter);

#endif
