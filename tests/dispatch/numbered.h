/* Numbered messages, and a journal of what came out, for the tests of dispatch. Any thread. */
#ifndef DISPATCH_NUMBERED_H
#define DISPATCH_NUMBERED_H

#include "core/container.h"
#include "core/text.h"
#include "support/rig.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { WORD_SIZE = 64, JOURNAL_SIZE = 16384 };

/* Its body is the source followed by the number, as in "a1". */
static inline warren_message *numbered(const char *source, long number) {
    char body[WORD_SIZE];
    text_format(body, sizeof body, "%s%ld", source, number);
    warren_message *message = warren_message_from_text(body);
    warren_message_set_header_integer(message, "seq", number);
    if (*source)
        warren_message_set_header(message, "source", source);
    return message;
}

/* Makes the first message of a script such as "a2 b1 a1", and moves on. NULL at its end. */
static inline warren_message *next_in_script(const char **script) {
    *script += strspn(*script, " ");
    if (!**script)
        return NULL;
    char source[WORD_SIZE];
    const size_t length = strcspn(*script, "0123456789");
    text_format(source, sizeof source, "%.*s", (int)length, *script);
    char *end = NULL;
    const long number = strtol(*script + length, &end, 10);
    *script = end;
    return numbered(source, number);
}

static inline long number_of(const warren_message *message) {
    int64_t number = 0;
    warren_message_header_integer(message, "seq", &number);
    return number;
}

static struct {
    pthread_mutex_t lock;
    char text[JOURNAL_SIZE];
    struct tally words;
} journal = {.lock = PTHREAD_MUTEX_INITIALIZER};

static inline void note(const char *word) {
    pthread_mutex_lock(&journal.lock);
    const size_t used = strlen(journal.text);
    text_format(journal.text + used, JOURNAL_SIZE - used, "%s%s", used ? " " : "", word);
    pthread_mutex_unlock(&journal.lock);
    tally_add(&journal.words);
}

/* As "(a2-3)" for a timeout and "[a2-3]" for a limit. */
static inline void note_gap(const warren_gap *gap, void *state) {
    char word[WORD_SIZE];
    text_format(word, sizeof word, "%c%s%ld-%ld%c", gap->is_full ? '[' : '(', gap->source,
                (long)gap->first, (long)gap->last, gap->is_full ? ']' : ')');
    note(word);
}

/* Waits for as many words as `expected` has. */
static inline void assert_journal(const char *expected) {
    long words = *expected != '\0';
    for (const char *at = expected; *at; at++)
        words += *at == ' ';
    tally_reaches(&journal.words, words, PATIENCE_MS);
    pthread_mutex_lock(&journal.lock);
    ck_assert_str_eq(journal.text, expected);
    pthread_mutex_unlock(&journal.lock);
}

#endif
