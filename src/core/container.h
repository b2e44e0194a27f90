/* Macros to find the struct that contains a field, and the length of an array. */
#ifndef CORE_CONTAINER_H
#define CORE_CONTAINER_H

#include <stddef.h>

#define CONTAINER_OF(pointer, type, field)                                                         \
    ((type *)(void *)((char *)(pointer)-offsetof(type, field)))

#define LENGTH_OF(array) (sizeof(array) / sizeof((array)[0]))

#endif
