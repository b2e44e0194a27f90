/* Binding keys as a tree of words, and the search for all that match a routing key. The broker's
 * lock guards it. */
#ifndef TRANSPORT_MEMORY_TRIE_H
#define TRANSPORT_MEMORY_TRIE_H

#include "core/hash.h"

#include <stdbool.h>

/* A zeroed one is a root. */
struct mem_twig {
    struct mem_binding *bindings; /* A hash table of those whose key ends here, by queue. */
    struct mem_twig *parent;
    struct mem_twig *children; /* A hash table, by word. */
    struct mem_twig *one_word; /* The children `*` and `#`, which the table holds too. */
    struct mem_twig *any_words;
    uint64_t step;              /* The last step of a search that reached it. */
    struct mem_twig *beside[2]; /* Chains the twigs that an even and an odd step reached. */
    UT_hash_handle hh;
    char *word;
};

/* The twig of that key, or NULL. With `in_words` false, the whole key is one word. */
struct mem_twig *mem_trie_find(struct mem_twig *root, const char *key, bool in_words);

/* The same, but makes it if it is missing. NULL without memory. */
struct mem_twig *mem_trie_grow(struct mem_twig *root, const char *key, bool in_words);

/* Frees the twig and its ancestors as far as they lead to no binding. */
void mem_trie_prune(struct mem_twig *twig);

/* Visits each twig whose pattern matches `key`, once. */
void mem_trie_match(struct mem_twig *root, const char *key,
                    void (*visit)(const struct mem_twig *twig, void *state), void *state);

#endif
