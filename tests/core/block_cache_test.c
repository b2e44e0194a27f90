/* The block cache reuses memory, except under a sanitizer, from which that would hide faults. */
#include "core/block_cache.h"
#include "support/harness.h"

#include <malloc.h>

enum { SIZE = 100 };

/* Each sanitizer's allocator defines these. Asking the linker keeps the test independent of the
 * macros by which the cache decides. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
__attribute__((weak)) size_t __sanitizer_get_allocated_size(const volatile void *block);
__attribute__((weak)) size_t __sanitizer_get_current_allocated_bytes(void);
/* NOLINTEND(bugprone-reserved-identifier) */

START_TEST(a_sanitizer_sees_the_size_of_a_block_and_its_release) {
    void *block = block_allocate(SIZE);
    ck_assert_uint_eq(__sanitizer_get_allocated_size(block), SIZE);
    const size_t before = __sanitizer_get_current_allocated_bytes();
    block_free(block, SIZE);
    ck_assert_uint_lt(__sanitizer_get_current_allocated_bytes(), before);
}

START_TEST(a_freed_block_serves_the_next_one_of_about_its_size) {
    void *block = block_allocate(SIZE);
    block_free(block, SIZE);
    void *next = block_allocate(SIZE + 16);
    ck_assert_ptr_eq(next, block);
    block_free(next, SIZE + 16);
}

START_TEST(a_large_block_has_its_size_and_is_reused) {
    for (size_t size = (16 << 10) + 1; size <= 1 << 20; size += size % 2 ? 1023 : 1) {
        void *block = block_allocate(size);
        ck_assert_uint_ge(malloc_usable_size(block), size);
        ck_assert_uint_le(malloc_usable_size(block), size + size / 8 + 4096);
        block_free(block, size);
        ck_assert_ptr_eq(block_allocate(size), block);
        block_free(block, size);
    }
}

static size_t bytes_in_use(void) {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

START_TEST(large_blocks_are_kept_only_up_to_a_limit_and_until_a_trim) {
    enum { COUNT = 400, LARGE = 64 << 10, MIB = 1 << 20 };
    void *blocks[COUNT];
    const size_t before = bytes_in_use();
    for (size_t i = 0; i < COUNT; i++)
        blocks[i] = block_allocate(LARGE + i * 100);
    for (size_t i = 0; i < COUNT; i++)
        block_free(blocks[i], LARGE + i * 100);
    ck_assert_uint_gt(bytes_in_use(), before + (size_t)7 * MIB);
    ck_assert_uint_lt(bytes_in_use(), before + (size_t)9 * MIB);
    blocks_trim();
    ck_assert_uint_lt(bytes_in_use(), before + LARGE);
}

Suite *test_suite(void) {
    Suite *suite = suite_create("block cache");
    TCase *tests = test_case(suite, "blocks");
    if (__sanitizer_get_allocated_size) {
        tcase_add_test(tests, a_sanitizer_sees_the_size_of_a_block_and_its_release);
        return suite;
    }
    tcase_add_test(tests, a_freed_block_serves_the_next_one_of_about_its_size);
    tcase_add_test(tests, a_large_block_has_its_size_and_is_reused);
    tcase_add_test(tests, large_blocks_are_kept_only_up_to_a_limit_and_until_a_trim);
    return suite;
}
