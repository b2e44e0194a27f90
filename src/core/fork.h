/*
 * Tells the objects that a child inherited through fork from those that it made. Their threads do
 * not exist in the child, and their locks may be held for good. Safe on any thread.
 */
#ifndef CORE_FORK_H
#define CORE_FORK_H

#include <warren/error.h>

/* The forks between the program's start and this process. An object copies it when it is made. It
 * changes only in a new child, which has one thread. */
extern unsigned fork_count;

/* Fails with WARREN_WRONG_STATE. */
bool fork_refuse(warren_error *error);

#endif
