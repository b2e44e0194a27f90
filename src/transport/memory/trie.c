/*
 * A trie of binding keys, one word per level. The broker's lock guards it.
 *
 * A search runs like an NFA: each step takes one word of the routing key, and reaches a twig at
 * most once. So it costs at most words times twigs, however many `#` the patterns have.
 */
#include "transport/memory/trie.h"

struct words {
    const char *rest; /* NULL after the last word. */
    const char *word;
    size_t size;
    bool split;
};

/* As on RabbitMQ, the empty key has no word, and "." has two empty ones. */
static struct words words_of(const char *key, bool split) {
    return (struct words){.rest = *key ? key : NULL, .split = split};
}

static bool next_word(struct words *words) {
    if (!words->rest)
        return false;
    const char *end = strchrnul(words->rest, words->split ? '.' : '\0');
    words->word = words->rest;
    words->size = (size_t)(end - words->rest);
    words->rest = *end ? end + 1 : NULL;
    return true;
}

static struct mem_twig *child_of(const struct mem_twig *twig, const struct words *words) {
    struct mem_twig *child = NULL;
    HASH_FIND(hh, twig->children, words->word, words->size, child);
    return child;
}

static void note_wildcard(struct mem_twig *parent, const char *word, struct mem_twig *child) {
    if (strcmp(word, "*") == 0)
        parent->one_word = child;
    else if (strcmp(word, "#") == 0)
        parent->any_words = child;
}

static struct mem_twig *add_child(struct mem_twig *twig, const struct words *words) {
    struct mem_twig *child = calloc(1, sizeof *child + words->size + 1);
    if (!child)
        return NULL;
    child->parent = twig;
    child->word = memcpy(child + 1, words->word, words->size);
    HASH_ADD_KEYPTR(hh, twig->children, child->word, words->size, child);
    if (!HASH_WAS_ADDED(child)) {
        free(child);
        return NULL;
    }
    note_wildcard(twig, child->word, child);
    return child;
}

struct mem_twig *mem_trie_find(struct mem_twig *root, const char *key, bool in_words) {
    struct mem_twig *twig = root;
    for (struct words words = words_of(key, in_words); twig && next_word(&words);)
        twig = child_of(twig, &words);
    return twig;
}

struct mem_twig *mem_trie_grow(struct mem_twig *root, const char *key, bool in_words) {
    struct mem_twig *twig = root;
    for (struct words words = words_of(key, in_words); twig && next_word(&words);) {
        struct mem_twig *child = child_of(twig, &words);
        if (!child)
            child = add_child(twig, &words);
        if (!child)
            mem_trie_prune(twig);
        twig = child;
    }
    return twig;
}

void mem_trie_prune(struct mem_twig *twig) {
    while (twig->parent && !twig->bindings && !twig->children) {
        struct mem_twig *parent = twig->parent;
        note_wildcard(parent, twig->word, NULL);
        HASH_DEL(parent->children, twig);
        free(twig);
        twig = parent;
    }
}

/* Adds a twig to this step's set, and any `#` after it, because `#` can match zero words. */
static void reach(struct mem_twig *twig, uint64_t step, struct mem_twig **reached) {
    for (; twig && twig->step != step; twig = twig->any_words) {
        twig->step = step;
        twig->beside[step % 2] = *reached;
        *reached = twig;
    }
}

void mem_trie_match(struct mem_twig *root, const char *key,
                    void (*visit)(const struct mem_twig *twig, void *state), void *state) {
    uint64_t step = root->step + 1;
    struct mem_twig *reached = NULL;
    reach(root, step, &reached);
    for (struct words words = words_of(key, true); reached && next_word(&words); step++) {
        struct mem_twig *twig = reached;
        for (reached = NULL; twig; twig = twig->beside[step % 2]) {
            if (twig->parent && twig->parent->any_words == twig)
                reach(twig, step + 1, &reached);
            reach(twig->one_word, step + 1, &reached);
            reach(child_of(twig, &words), step + 1, &reached);
        }
    }
    root->step = step; /* The next search continues from this step number. */
    for (; reached; reached = reached->beside[step % 2])
        visit(reached, state);
}
