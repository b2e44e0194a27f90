/* A pairing heap of timers, so setting one takes constant time. Each heap belongs to one thread. */
#include "core/timer.h"

#include <stddef.h>

/* Merges two heaps. If both roots are due at the same instant, `first` stays ahead. */
static struct timer *merge(struct timer *first, struct timer *second) {
    if (!first || !second)
        return first ? first : second;
    struct timer *parent = second->due < first->due ? second : first;
    struct timer *child = parent == first ? second : first;
    child->sibling = parent->child;
    if (child->sibling)
        child->sibling->before = child;
    child->before = parent;
    parent->child = child;
    return parent;
}

/* Merges a list of siblings in pairs from the left, and then merges the pairs from the right. */
static struct timer *merge_siblings(struct timer *siblings) {
    struct timer *pairs = NULL;
    while (siblings) {
        struct timer *second = siblings->sibling;
        struct timer *rest = second ? second->sibling : NULL;
        struct timer *pair = merge(siblings, second);
        pair->sibling = pairs;
        pairs = pair;
        siblings = rest;
    }
    struct timer *heap = NULL;
    while (pairs) {
        struct timer *rest = pairs->sibling;
        heap = merge(heap, pairs);
        pairs = rest;
    }
    return heap;
}

static void set_root(struct timer_heap *timers, struct timer *root) {
    timers->earliest = root;
    if (root) {
        root->before = root;
        root->sibling = NULL;
    }
}

void timer_clear(struct timer_heap *timers, struct timer *timer) {
    if (!timer_is_set(timer))
        return;
    struct timer *rest = timers->earliest;
    if (timer == rest) {
        rest = NULL;
    } else {
        if (timer->before->child == timer)
            timer->before->child = timer->sibling;
        else
            timer->before->sibling = timer->sibling;
        if (timer->sibling)
            timer->sibling->before = timer->before;
    }
    set_root(timers, merge(rest, merge_siblings(timer->child)));
    timer->before = timer->child = timer->sibling = NULL;
}

void timer_set(struct timer_heap *timers, struct timer *timer, instant due) {
    timer_clear(timers, timer);
    timer->due = due;
    if (due != NEVER)
        set_root(timers, merge(timers->earliest, timer));
}

bool timers_expire_next(struct timer_heap *timers, instant now) {
    struct timer *timer = timers->earliest;
    if (!timer || timer->due > now)
        return false;
    timer_clear(timers, timer);
    timer->expired(timer);
    return true;
}
