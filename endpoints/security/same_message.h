/* Tells a copy of a message from a forgery of it, before either is verified. No state. */
#ifndef ENDPOINTS_SECURITY_SAME_MESSAGE_H
#define ENDPOINTS_SECURITY_SAME_MESSAGE_H

#include <warren/interceptor.h>

/* Unsigned messages are the same if their bodies are. Signed ones must also agree in all that the
 * check of a signature reads. When out of memory, they count as different. */
bool same_message(const warren_envelope *a, const warren_envelope *b);

#endif
