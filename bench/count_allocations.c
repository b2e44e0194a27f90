/* Counts heap allocations. Load it with LD_PRELOAD, and name a file of eight zero bytes in
 * BENCH_ALLOCATIONS. Every thread of the program and its children adds to the number there. */
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* glibc exports its allocator under these names too. */
void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *glibc_realloc(void *block, size_t size) __asm__("__libc_realloc");
void *glibc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");

static _Atomic uint64_t before_start;
static _Atomic uint64_t *allocations = &before_start;

__attribute__((constructor)) static void map_counter(void) {
    const char *path = getenv("BENCH_ALLOCATIONS");
    const int file = path ? open(path, O_RDWR) : -1;
    allocations = mmap(NULL, sizeof *allocations, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (allocations == MAP_FAILED)
        abort();
    close(file);
}

static void count_one(void) {
    atomic_fetch_add_explicit(allocations, 1, memory_order_relaxed);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved. */
void *malloc(size_t size) {
    count_one();
    return glibc_malloc(size);
}

void *calloc(size_t count, size_t size) {
    count_one();
    return glibc_calloc(count, size);
}

void *realloc(void *block, size_t size) {
    count_one();
    return glibc_realloc(block, size);
}

void *aligned_alloc(size_t alignment, size_t size) {
    count_one();
    return glibc_memalign(alignment, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
