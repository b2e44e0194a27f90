/* A pairing heap of alarms: setting one is constant work. It belongs to one thread. */
#include "core/alarm.h"

#include <stddef.h>

/* Joins two heaps. Of two that are due together, `first` stays ahead. */
static struct alarm *join(struct alarm *first, struct alarm *second) {
    if (!first || !second)
        return first ? first : second;
    struct alarm *parent = second->due < first->due ? second : first;
    struct alarm *child = parent == first ? second : first;
    child->sibling = parent->child;
    if (child->sibling)
        child->sibling->before = child;
    child->before = parent;
    parent->child = child;
    return parent;
}

/* Joins a row of siblings in pairs from the left, then the pairs from the right. */
static struct alarm *join_siblings(struct alarm *row) {
    struct alarm *pairs = NULL;
    while (row) {
        struct alarm *second = row->sibling;
        struct alarm *rest = second ? second->sibling : NULL;
        struct alarm *pair = join(row, second);
        pair->sibling = pairs;
        pairs = pair;
        row = rest;
    }
    struct alarm *heap = NULL;
    while (pairs) {
        struct alarm *rest = pairs->sibling;
        heap = join(heap, pairs);
        pairs = rest;
    }
    return heap;
}

static void set_root(struct alarms *alarms, struct alarm *root) {
    alarms->earliest = root;
    if (root) {
        root->before = root;
        root->sibling = NULL;
    }
}

void alarm_clear(struct alarms *alarms, struct alarm *alarm) {
    if (!alarm_is_set(alarm))
        return;
    struct alarm *rest = alarms->earliest;
    if (alarm == rest) {
        rest = NULL;
    } else {
        if (alarm->before->child == alarm)
            alarm->before->child = alarm->sibling;
        else
            alarm->before->sibling = alarm->sibling;
        if (alarm->sibling)
            alarm->sibling->before = alarm->before;
    }
    set_root(alarms, join(rest, join_siblings(alarm->child)));
    alarm->before = alarm->child = alarm->sibling = NULL;
}

void alarm_set(struct alarms *alarms, struct alarm *alarm, instant due) {
    alarm_clear(alarms, alarm);
    alarm->due = due;
    if (due != NEVER)
        set_root(alarms, join(alarms->earliest, alarm));
}

bool alarms_ring_next(struct alarms *alarms, instant now) {
    struct alarm *alarm = alarms->earliest;
    if (!alarm || alarm->due > now)
        return false;
    alarm_clear(alarms, alarm);
    alarm->ring(alarm);
    return true;
}
