/* Random events and filters with awkward values, held against a matcher that knows nothing of
 * routing keys. */
#include "support/rig.h"

#include "core/container.h"

#include <stdio.h>
#include <string.h>

enum { EVENTS = 100, SUBSCRIBERS = 12, MOST_FILTERS = 3, MOST_WORDS = 4, TEXT_SIZE = 64 };

/* A round draws from a few of these, so that near misses are common. */
static const char *const awkward_words[] = {
    "a",   "b",  "A",  "ab", "",   " ",   "a b", "*", "#",         "~",    "%", "%2E", "%2A", "%25",
    "%7E", "a*", "#a", "~~", "\\", "\\*", "\\#", "é", "e\xcc\x81", "日本", "🐇", "\n",  "'\"", "/",
};
enum { WORDS_IN_ROUND = 3, ROUNDS = 10 };

struct path {
    size_t count;
    const char *words[MOST_WORDS];
    char text[TEXT_SIZE];
};

struct event {
    struct path type, sub_type, origin, origin_type;
};

/* In a filter's sub type, told from the words "*" and "#" by their addresses. */
static const char any_word[] = "*";
static const char any_words[] = "#";

struct filter {
    struct event values;
    warren_event_filter fields;
};

static uint64_t seed;
static const char *words[WORDS_IN_ROUND];

/* ---- The reference ---- */

static bool words_match(const char *const *pattern, size_t length, const char *const *path,
                        size_t count) {
    if (length == 0)
        return count == 0;
    if (*pattern == any_words)
        return words_match(pattern + 1, length - 1, path, count) ||
               (count && words_match(pattern, length, path + 1, count - 1));
    return count && (*pattern == any_word || strcmp(*pattern, *path) == 0) &&
           words_match(pattern + 1, length - 1, path + 1, count - 1);
}

static bool is_a(const char *type, const char *wanted, bool exact) {
    const size_t length = strlen(wanted);
    return strncmp(type, wanted, length) == 0 && (!type[length] || (!exact && type[length] == '.'));
}

static bool matches(const struct filter *filter, const struct event *event) {
    const warren_event_filter *fields = &filter->fields;
    const struct path *pattern = &filter->values.sub_type;
    return (!fields->origin || strcmp(fields->origin, event->origin.text) == 0) &&
           (!fields->origin_type || strcmp(fields->origin_type, event->origin_type.text) == 0) &&
           (!fields->type || is_a(event->type.text, fields->type, fields->exact)) &&
           (!fields->sub_type || words_match(pattern->words, pattern->count, event->sub_type.words,
                                             event->sub_type.count));
}

/* ---- Drawing ---- */

static bool one_in(uint32_t count) {
    return test_random(&seed, count) == 0;
}

static void spell(struct path *path, bool is_pattern) {
    FILE *text = fmemopen(path->text, sizeof path->text, "w");
    *path->text = '\0';
    for (size_t i = 0; i < path->count; i++) {
        const char *word = path->words[i];
        const char *bare = word + strspn(word, "\\");
        const bool needs_quote = is_pattern && word != any_word && word != any_words &&
                                 (strcmp(bare, "*") == 0 || strcmp(bare, "#") == 0);
        fprintf(text, "%s%s%s", i ? "." : "", needs_quote ? "\\" : "", word);
    }
    fclose(text);
    if (!*path->text)
        path->count = 0;
}

static void draw_path(struct path *path, uint32_t least, uint32_t most) {
    do {
        path->count = least + test_random(&seed, most - least + 1);
        for (size_t i = 0; i < path->count; i++)
            path->words[i] = words[test_random(&seed, WORDS_IN_ROUND)];
        spell(path, false);
    } while (path->count < least);
}

static void draw_event(struct event *event) {
    draw_path(&event->type, 1, 3);
    draw_path(&event->sub_type, 0, MOST_WORDS);
    draw_path(&event->origin, 0, 2);
    draw_path(&event->origin_type, 0, 2);
}

static void draw_filter(struct filter *filter) {
    struct event *values = &filter->values;
    draw_event(values);
    const bool has_type = one_in(2);
    const bool exact = has_type && one_in(2);
    int hashes_left = exact ? 2 : 1;
    for (size_t i = 0; i < values->sub_type.count; i++) {
        if (one_in(3))
            values->sub_type.words[i] = any_word;
        else if (one_in(2) && hashes_left-- > 0)
            values->sub_type.words[i] = any_words;
    }
    spell(&values->sub_type, true);
    filter->fields = (warren_event_filter){.type = has_type ? values->type.text : NULL};
    filter->fields.exact = exact;
    filter->fields.sub_type = one_in(2) ? values->sub_type.text : NULL;
    filter->fields.origin = one_in(3) ? values->origin.text : NULL;
    filter->fields.origin_type = one_in(3) ? values->origin_type.text : NULL;
}

/* ---- A round ---- */

static struct event events[EVENTS];
static struct watcher {
    warren_subscriber *subscriber;
    size_t count;
    struct filter filters[MOST_FILTERS];
} watchers[SUBSCRIBERS];

static void open_watcher(struct watcher *watcher, warren_process *process) {
    warren_error error = {0};
    watcher->subscriber = warren_event_subscriber_open(
        process, &(warren_event_filter){.type = "end"}, NULL, NULL, &error);
    watcher->count = 1 + test_random(&seed, MOST_FILTERS);
    for (size_t i = 0; i < watcher->count; i++) {
        draw_filter(&watcher->filters[i]);
        assert_ok(warren_event_subscribe(watcher->subscriber, &watcher->filters[i].fields, &error),
                  &error);
    }
}

static void emit_all(warren_process *process) {
    warren_error error = {0};
    warren_publisher *publisher = warren_event_publisher_open(process, NULL, &error);
    for (int i = 0; i < EVENTS; i++) {
        draw_event(&events[i]);
        const warren_emit_options options = {.sub_type = events[i].sub_type.text,
                                             .origin = events[i].origin.text,
                                             .origin_type = events[i].origin_type.text};
        warren_emit_json(publisher, events[i].type.text, json_integer(i), &options, &error);
    }
    warren_emit_json(publisher, "end", json_integer(EVENTS), NULL, &error);
    warren_publisher_flush(publisher, &error);
    assert_ok(error.kind == WARREN_OK, &error);
}

static void expect_event(const struct watcher *watcher, int number) {
    warren_error error = {0};
    warren_delivery *got = warren_pull(watcher->subscriber, PATIENCE_MS, &error);
    assert_ok(got, &error);
    ck_assert_msg(json_integer_value(warren_delivery_json(got)) == number,
                  "subscriber %td got event %s, \"%s\", in place of %d", watcher - watchers,
                  (const char *)warren_message_data(warren_delivery_message(got)),
                  warren_delivery_topic(got), number);
    if (number < EVENTS) {
        ck_assert_str_eq(warren_event_type(got), events[number].type.text);
        ck_assert_str_eq(warren_event_sub_type(got), events[number].sub_type.text);
        ck_assert_str_eq(warren_event_origin(got), events[number].origin.text);
        ck_assert_str_eq(warren_event_origin_type(got), events[number].origin_type.text);
    }
    warren_ack(got);
}

/* Returns how many events it was due. */
static int check_watcher(const struct watcher *watcher) {
    int due = 0;
    for (int i = 0; i < EVENTS; i++) {
        bool is_due = false;
        for (size_t j = 0; j < watcher->count; j++)
            is_due |= matches(&watcher->filters[j], &events[i]);
        if (is_due)
            expect_event(watcher, i);
        due += is_due;
    }
    expect_event(watcher, EVENTS);
    return due;
}

START_TEST(each_subscriber_gets_once_what_the_reference_matches) {
    const size_t round = (size_t)_i / TRANSPORT_COUNT;
    seed = round + 1;
    /* Between them the rounds use every word. */
    for (size_t i = 0; i < WORDS_IN_ROUND; i++)
        words[i] = awkward_words[(round + i * ROUNDS) % LENGTH_OF(awkward_words)];
    warren_node *node = rig_node(_i % TRANSPORT_COUNT, NULL);
    warren_process *process = rig_process(node, "watcher");
    for (int i = 0; i < SUBSCRIBERS; i++)
        open_watcher(&watchers[i], process);
    emit_all(process);
    int due = 0;
    for (int i = 0; i < SUBSCRIBERS; i++)
        due += check_watcher(&watchers[i]);
    ck_assert_int_gt(due, EVENTS * SUBSCRIBERS / 10);
    ck_assert_int_lt(due, EVENTS * SUBSCRIBERS * 9 / 10);
    warren_node_close(node);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("event matching");
    tcase_add_loop_test(test_case(suite, "property"),
                        each_subscriber_gets_once_what_the_reference_matches, 0,
                        ROUNDS * TRANSPORT_COUNT);
    return suite;
}
