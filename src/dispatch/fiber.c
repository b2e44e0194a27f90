/* A guarded stack and the switch to it, by ucontext. It belongs to one thread at a time. */
#include "dispatch/fiber.h"

#include "core/error.h"

#include <errno.h>
#include <sys/mman.h>

#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#else
#define VALGRIND_STACK_REGISTER(start, end) 0
#define VALGRIND_STACK_DEREGISTER(id) (void)(id)
#endif

/* Weak, and NULL without their sanitizer, so that a plain build also serves a sanitized program. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
#define WEAK __attribute__((weak))
WEAK void __sanitizer_start_switch_fiber(void **frames, const void *stack, size_t size);
WEAK void __sanitizer_finish_switch_fiber(void *frames, const void **old_stack, size_t *old_size);
WEAK void *__tsan_get_current_fiber(void);
WEAK void *__tsan_create_fiber(unsigned flags);
WEAK void __tsan_destroy_fiber(void *fiber);
WEAK void __tsan_switch_to_fiber(void *fiber, unsigned flags);
/* NOLINTEND(bugprone-reserved-identifier) */

/* Whole pages on any machine, and wide enough that a large frame does not step over it. */
enum { GUARD_SIZE = 64 << 10 };

/* makecontext cannot pass a pointer. */
static _Thread_local struct fiber *resumed;

static char *map_stack(size_t stack_size, warren_error *error) {
    char *mapping = mmap(NULL, GUARD_SIZE + stack_size, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (mapping != MAP_FAILED &&
        mprotect(mapping + GUARD_SIZE, stack_size, PROT_READ | PROT_WRITE) == 0)
        return mapping;
    error_system(error, errno, "map a task's stack (each takes two of vm.max_map_count)");
    if (mapping != MAP_FAILED)
        munmap(mapping, GUARD_SIZE + stack_size);
    return NULL;
}

struct fiber *fiber_new(size_t stack_size, warren_error *error) {
    struct fiber *fiber = allocate(sizeof *fiber, error);
    char *mapping = fiber ? map_stack(stack_size, error) : NULL;
    if (!mapping) {
        free(fiber);
        return NULL;
    }
    const char *stack = mapping + GUARD_SIZE;
    *fiber = (struct fiber){
        .inside = {.stack = stack, .stack_size = stack_size},
        .mapping = mapping,
        .valgrind_stack = VALGRIND_STACK_REGISTER(stack, stack + stack_size),
    };
    return fiber;
}

void fiber_free(struct fiber *fiber) {
    VALGRIND_STACK_DEREGISTER(fiber->valgrind_stack);
    munmap(fiber->mapping, GUARD_SIZE + fiber->inside.stack_size);
    free(fiber);
}

/* Does not return, so it is inlined, lest TSan's record of the calls grow with every switch.
 * `asan_frames` is NULL if the side that it leaves is finished. */
__attribute__((always_inline)) static inline void jump(void **asan_frames,
                                                       const struct fiber_side *to) {
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(asan_frames, to->stack, to->stack_size);
    if (__tsan_switch_to_fiber)
        __tsan_switch_to_fiber(to->tsan_fiber, 0);
    setcontext(&to->context);
}

static void land(const struct fiber_side *here, struct fiber_side *from) {
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(here->asan_frames, &from->stack, &from->stack_size);
}

/* Not swapcontext: ASan answers that with a warning, and forgets what it knew of the stack. */
static void switch_sides(struct fiber_side *from, struct fiber_side *to) {
    volatile bool is_back = false;
    getcontext(&from->context);
    if (!is_back) {
        is_back = true;
        jump(&from->asan_frames, to);
    }
    land(from, to);
}

static void enter(void) {
    struct fiber *fiber = resumed;
    land(&fiber->inside, &fiber->outside);
    fiber->function(fiber->argument);
    fiber->has_returned = true;
    jump(NULL, &fiber->outside);
}

void fiber_load(struct fiber *fiber, void (*function)(void *argument), void *argument) {
    fiber->function = function;
    fiber->argument = argument;
    fiber->has_returned = false;
    fiber->inside.asan_frames = NULL;
    fiber->inside.tsan_fiber = __tsan_create_fiber ? __tsan_create_fiber(0) : NULL;
    getcontext(&fiber->inside.context);
    fiber->inside.context.uc_stack =
        (stack_t){.ss_sp = fiber->mapping + GUARD_SIZE, .ss_size = fiber->inside.stack_size};
    makecontext(&fiber->inside.context, enter, 0);
}

bool fiber_resume(struct fiber *fiber) {
    resumed = fiber;
    fiber->outside.tsan_fiber = __tsan_get_current_fiber ? __tsan_get_current_fiber() : NULL;
    switch_sides(&fiber->outside, &fiber->inside);
    if (fiber->has_returned && __tsan_destroy_fiber)
        __tsan_destroy_fiber(fiber->inside.tsan_fiber);
    return fiber->has_returned;
}

void fiber_suspend(struct fiber *fiber) {
    switch_sides(&fiber->inside, &fiber->outside);
}
