/*
 * Tracks who follows whom and who is connected, and sends each event to the right users. The main
 * thread owns the state.
 */
#include "users.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

struct follow {
    struct user *follower;
    UT_hash_handle hh;
};

struct user {
    char id[MAX_USER_ID + 1];
    struct follow *followers;
    size_t following;
    LIST_HEAD(, session) connections;
    UT_hash_handle hh;
};

static struct user *find(const struct users *users, const char *id) {
    struct user *user = NULL;
    HASH_FIND(hh, users->table, id, (unsigned)strlen(id), user);
    return user;
}

static struct user *find_or_add(struct users *users, const char *id) {
    struct user *user = find(users, id);
    if (user || !(user = calloc(1, sizeof *user)))
        return user;
    memcpy(user->id, id, strlen(id) + 1);
    HASH_ADD(hh, users->table, id, (unsigned)strlen(id), user);
    if (user->hh.tbl)
        return user;
    free(user);
    return NULL;
}

static void forget_if_unused(struct users *users, struct user *user) {
    if (!user || user->followers || user->following || !LIST_EMPTY(&user->connections))
        return;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the user is in the table. */
    HASH_DEL(users->table, user);
    free(user);
}

bool users_connect(struct users *users, const char *id, struct session *session) {
    session->user = find_or_add(users, id);
    if (!session->user)
        return false;
    LIST_INSERT_HEAD(&session->user->connections, session, of_user);
    LIST_INSERT_HEAD(&users->sessions, session, of_all);
    return true;
}

void users_disconnect(struct users *users, struct session *session) {
    LIST_REMOVE(session, of_user);
    LIST_REMOVE(session, of_all);
    forget_if_unused(users, session->user);
}

/* ---- Following ---- */

static struct follow *find_follow(const struct user *from, const struct user *to) {
    struct follow *follow = NULL;
    HASH_FIND_PTR(to->followers, &from, follow);
    return follow;
}

static bool add_follow(struct user *from, struct user *to) {
    struct follow *follow = malloc(sizeof *follow);
    if (!follow)
        return false;
    follow->follower = from;
    HASH_ADD_PTR(to->followers, follower, follow);
    if (!follow->hh.tbl) {
        free(follow);
        return false;
    }
    from->following++;
    return true;
}

static bool start_following(struct users *users, const struct activity *activity) {
    struct user *from = find_or_add(users, activity->from);
    struct user *to = find_or_add(users, activity->to);
    return from && to && (find_follow(from, to) || add_follow(from, to));
}

static void stop_following(struct users *users, const struct activity *activity) {
    struct user *from = find(users, activity->from);
    struct user *to = find(users, activity->to);
    struct follow *follow = from && to ? find_follow(from, to) : NULL;
    if (!follow)
        return;
    HASH_DEL(to->followers, follow);
    free(follow);
    from->following--;
    if (from != to)
        forget_if_unused(users, from);
    forget_if_unused(users, to);
}

/* ---- Notifying ---- */

static void notify(const struct user *user, const char *line, size_t size) {
    for (struct session *session = user ? LIST_FIRST(&user->connections) : NULL; session;
         session = LIST_NEXT(session, of_user))
        session->notify(session, line, size);
}

static void notify_followers(const struct user *user, const char *line, size_t size) {
    for (const struct follow *follow = user ? user->followers : NULL; follow;
         follow = follow->hh.next)
        notify(follow->follower, line, size);
}

static void notify_all(const struct users *users, const char *line, size_t size) {
    for (struct session *session = LIST_FIRST(&users->sessions); session;
         session = LIST_NEXT(session, of_all))
        session->notify(session, line, size);
}

bool users_apply(struct users *users, const struct activity *activity, const char *line,
                 size_t size) {
    switch (activity->kind) {
    case ACTIVITY_FOLLOW:
        notify(find(users, activity->to), line, size);
        return start_following(users, activity);
    case ACTIVITY_UNFOLLOW:
        stop_following(users, activity);
        break;
    case ACTIVITY_BROADCAST:
        notify_all(users, line, size);
        break;
    case ACTIVITY_PRIVATE:
        notify(find(users, activity->to), line, size);
        break;
    case ACTIVITY_STATUS:
        notify_followers(find(users, activity->from), line, size);
        break;
    }
    return true;
}

static void clear_followers(struct user *user) {
    struct follow *follow = user->followers;
    HASH_CLEAR(hh, user->followers);
    for (struct follow *next = NULL; follow; follow = next) {
        next = follow->hh.next;
        free(follow);
    }
}

void users_clear(struct users *users) {
    struct user *user = users->table;
    HASH_CLEAR(hh, users->table);
    for (struct user *next = NULL; user; user = next) {
        next = user->hh.next;
        clear_followers(user);
        free(user);
    }
}
