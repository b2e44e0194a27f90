/* A pairing heap of timers: setting one is constant work. It belongs to one thread. */
#include "core/timer.h"

#include <stddef.h>

/* Joins two heaps. Of two that are due together, `first` stays ahead. */
static struct timer *join(struct timer *first, struct timer *second) {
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

/* Joins a row of siblings in pairs from the left, then the pairs from the right. */
static struct timer *join_siblings(struct timer *row) {
    struct timer *pairs = NULL;
    while (row) {
        struct timer *second = row->sibling;
        struct timer *rest = second ? second->sibling : NULL;
        struct timer *pair = join(row, second);
        pair->sibling = pairs;
        pairs = pair;
        row = rest;
    }
    struct timer *heap = NULL;
    while (pairs) {
        struct timer *rest = pairs->sibling;
        heap = join(heap, pairs);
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
    set_root(timers, join(rest, join_siblings(timer->child)));
    timer->before = timer->child = timer->sibling = NULL;
}

void timer_set(struct timer_heap *timers, struct timer *timer, instant due) {
    timer_clear(timers, timer);
    timer->due = due;
    if (due != NEVER)
        set_root(timers, join(timers->earliest, timer));
}

bool timers_expire_next(struct timer_heap *timers, instant now) {
    struct timer *timer = timers->earliest;
    if (!timer || timer->due > now)
        return false;
    timer_clear(timers, timer);
    timer->expired(timer);
    return true;
}
