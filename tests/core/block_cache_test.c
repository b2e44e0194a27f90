/* The block cache reuses memory, except under a sanitizer, from which that would hide faults. */
#include "core/block_cache.h"
#include "support/harness.h"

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

Suite *test_suite(void) {
    Suite *suite = suite_create("block cache");
    TCase *tests = test_case(suite, "blocks");
    if (__sanitizer_get_allocated_size)
        tcase_add_test(tests, a_sanitizer_sees_the_size_of_a_block_and_its_release);
    else
        tcase_add_test(tests, a_freed_block_serves_the_next_one_of_about_its_size);
    return suite;
}
