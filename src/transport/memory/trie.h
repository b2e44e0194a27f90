/*
 * A trie of binding keys, one word per level, and the search for the keys that match a routing key.
 * The broker's lock guards it.
 */
#ifndef TRANSPORT_MEMORY_TRIE_H
#define TRANSPORT_MEMORY_TRIE_H

#include "core/hash.h"

#include <stdbool.h>

/* A twig is a node of the trie. A zeroed one is an empty root. */
struct mem_twig {
    struct mem_binding *bindings; /* The bindings whose key ends here, hashed by queue. */
    struct mem_twig *parent;
    struct mem_twig *children; /* A hash table, by word. */
    struct mem_twig *one_word; /* The children `*` and `#`, which are also in `children`. */
    struct mem_twig *any_words;
    uint64_t step;              /* The last step of a search that reached it. */
    struct mem_twig *beside[2]; /* Links the twigs reached in an even and in an odd step. */
    UT_hash_handle hh;
    char *word;
};

/* Returns the twig for `key`, or NULL. With `in_words` false, the whole key is one word. */
struct mem_twig *mem_trie_find(struct mem_twig *root, const char *key, bool in_words);

/* The same, but creates the twig if it is missing. Returns NULL if out of memory. */
struct mem_twig *mem_trie_grow(struct mem_twig *root, const char *key, bool in_words);

/* Frees the twig and each ancestor that no longer leads to a binding. */
void mem_trie_prune(struct mem_twig *twig);

/* Visits each twig whose pattern matches `key`, once. */
void mem_trie_match(struct mem_twig *root, const char *key,
                    void (*visit)(const struct mem_twig *twig, void *state), void *state);

#endif
