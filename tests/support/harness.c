/* What every test program shares. */
#include "support/harness.h"

#include "core/clock.h"
#include "core/text.h"

#include <stdlib.h>
#include <string.h>

enum { TEST_LIMIT_SECONDS = 120, PAUSE_MS = 2 };

TCase *test_case(Suite *suite, const char *name) {
    TCase *tests = tcase_create(name);
    tcase_set_timeout(tests, TEST_LIMIT_SECONDS);
    suite_add_tcase(suite, tests);
    return tests;
}

const char *test_url(int transport) {
    const char *url = transport == ON_MEMORY ? "mem://test" : getenv("WARREN_TEST_URL");
    ck_assert_msg(url && *url, "WARREN_TEST_URL is not set; scripts/test starts a RabbitMQ");
    return url;
}

const char *test_space(void) {
    static char space[sizeof "test0123456789"] = "test";
    if (strcmp(space, "test") == 0)
        text_random_hex(space + strlen("test"), sizeof space - strlen("test"));
    return space;
}

uint32_t test_random(uint64_t *seed, uint32_t bound) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*seed >> 33) % bound;
}

int64_t test_patience(void) {
    return clock_after_ms(PATIENCE_MS);
}

bool test_pause_before(int64_t give_up) {
    nanosleep(&(struct timespec){.tv_nsec = (long)PAUSE_MS * NS_PER_MS}, NULL);
    return clock_now() < give_up;
}

bool test_error_is(const warren_error *error, warren_error_kind kind, const char *words) {
    return error->kind == kind && strstr(error->message, words);
}
