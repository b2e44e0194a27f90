/* Topic matching, from publisher to subscriber, against a plain reference matcher. */
#include "core/container.h"
#include "support/numbers.h"

#include <string.h>

enum {
    SUBSCRIBERS = 12,
    PATTERNS_EACH = 2,
    TOPICS = 150,
    MOST_WORDS = 4,
    KEY_SIZE = 64,
    LAST = -1
};

struct key {
    const char *words[MOST_WORDS + 1]; /* Ends with NULL. */
    char text[KEY_SIZE];
};

static bool matches(const char *const *pattern, const char *const *topic) {
    if (!*pattern)
        return !*topic;
    if (strcmp(*pattern, "#") == 0)
        return matches(pattern + 1, topic) || (*topic && matches(pattern, topic + 1));
    return *topic && (strcmp(*pattern, "*") == 0 || strcmp(*pattern, *topic) == 0) &&
           matches(pattern + 1, topic + 1);
}

static void draw(struct key *key, uint64_t *seed, bool is_pattern) {
    static const char *const words[] = {"a", "b", "a b", "\xC3\xA9", "a*", "*", "*", "#", "#"};
    enum { PLAIN_WORDS = 5, MOST_HASHES = 2 };
    *key = (struct key){0};
    char *end = key->text;
    int hashes = 0;
    for (uint32_t i = 0, count = 1 + test_random(seed, MOST_WORDS); i < count; i++) {
        const bool is_wild = is_pattern && hashes < MOST_HASHES;
        key->words[i] = words[test_random(seed, is_wild ? LENGTH_OF(words) : PLAIN_WORDS)];
        hashes += *key->words[i] == '#';
        end = stpcpy(i ? stpcpy(end, ".") : end, key->words[i]);
    }
}

START_TEST(a_subscriber_gets_exactly_the_topics_that_match_and_each_once) {
    static struct key patterns[SUBSCRIBERS][PATTERNS_EACH];
    static struct key topics[TOPICS];
    uint64_t seed = (uint64_t)(_i / TRANSPORT_COUNT);
    warren_node *node = rig_node(_i % TRANSPORT_COUNT, NULL);
    warren_subscriber *subscribers[SUBSCRIBERS];
    for (int i = 0; i < SUBSCRIBERS; i++) {
        subscribers[i] = numbers_puller(node, "last", NULL);
        for (int j = 0; j < PATTERNS_EACH; j++) {
            draw(&patterns[i][j], &seed, true);
            ck_assert(warren_subscribe(subscribers[i], patterns[i][j].text, NULL));
        }
    }
    warren_publisher *publisher = numbers_publisher(node, NULL, NULL);
    for (int i = 0; i < TOPICS; i++) {
        draw(&topics[i], &seed, false);
        ck_assert(warren_publish_json(publisher, topics[i].text, json_integer(i), NULL, NULL));
    }
    numbers_publish(publisher, "last", LAST, LAST);

    int matched = 0;
    for (int i = 0; i < SUBSCRIBERS; i++) {
        for (int j = 0; j < TOPICS; j++) {
            if (matches(patterns[i][0].words, topics[j].words) ||
                matches(patterns[i][1].words, topics[j].words)) {
                numbers_expect(subscribers[i], j, j);
                matched++;
            }
        }
        numbers_expect(subscribers[i], LAST, LAST);
    }
    ck_assert(matched > 0 && matched < SUBSCRIBERS * TOPICS);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("topic");
    tcase_add_loop_test(test_case(suite, "model"),
                        a_subscriber_gets_exactly_the_topics_that_match_and_each_once, 0,
                        3 * TRANSPORT_COUNT);
    return suite;
}
