/* A guarded stack, and the switch to and from the code that runs on it. One thread at a time. */
#ifndef DISPATCH_FIBER_H
#define DISPATCH_FIBER_H

#include <sys/queue.h>
#include <ucontext.h>
#include <warren/error.h>

/* One side of a switch, with what the sanitizers need to follow it. */
struct fiber_side {
    ucontext_t context;
    const void *stack;
    size_t stack_size;
    void *asan_frames;
    void *tsan_fiber;
};

struct fiber {
    struct fiber_side inside;
    struct fiber_side outside; /* Whoever resumed it last, which may be another fiber. */
    char *mapping;             /* The guard, and above it the stack. */
    unsigned valgrind_stack;
    void (*function)(void *argument);
    void *argument;
    bool has_returned;
    SLIST_ENTRY(fiber) link; /* Among the spare. */
};

struct fiber *fiber_new(size_t stack_size, warren_error *error);

/* Not while a function is under way on it. */
void fiber_free(struct fiber *fiber);

/* Sets what the next fiber_resume begins. Once that has returned, the fiber can take another. */
void fiber_load(struct fiber *fiber, void (*function)(void *argument), void *argument);

/* Runs the function until it suspends, or returns: then this is true. */
bool fiber_resume(struct fiber *fiber);

/* On the fiber: goes back to whoever resumed it. */
void fiber_suspend(struct fiber *fiber);

#endif
