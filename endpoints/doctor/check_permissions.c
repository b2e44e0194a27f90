/* Checks each permission that Warren needs in a space. The calling thread.
 *
 * RabbitMQ checks the permission before anything else. So each request here is one that has no
 * effect if it is permitted: it names something that does not exist, or is otherwise invalid. */
#include "channel/broker_error.h"
#include "core/container.h"
#include "core/error.h"
#include "endpoints/doctor/diagnosis.h"
#include "exchange/names.h"

enum permission { CONFIGURE, WRITE, READ, PERMISSION_COUNT };

static const char *const permission_names[] = {"configure", "write", "read"};

/* Each name follows the space. One that ends with a separator stands for all that start so. */
static const struct resource {
    const char *name;
    bool is_queue;
    bool is_bound; /* Binding a queue needs its write permission. */
} resources[] = {
    {""},
    {".events"},
    {".control"},
    {".xp."},
    {".q.", true, true},
    {".rpc.", true},
    {".reply.", true},
    {".private.", true, true},
    {".node.", true, true},
    {".retry.", true},
    {".delay.", true, true},
    {".dead.", true},
    {".crash.", true},
    {".lock.", true},
    {".xp." DEFAULT_POINT ":", true, true},
};

struct inquiry {
    struct diagnosis *diagnosis;
    char unique_queue[NAME_SIZE];
    char missing[PERMISSION_COUNT][FINDING_SIZE]; /* Names, each after ", ". */
    char user[NAME_SIZE];
    warren_error obstacle; /* What kept it from finding out, or WARREN_OK. */
};

static bool is_prefix(const struct resource *resource) {
    return *resource->name && strchr(".:", resource->name[strlen(resource->name) - 1]);
}

/* After a login with a certificate or a token, only the broker knows the user's name. */
static void read_user(char user[NAME_SIZE], const warren_error *denial) {
    static const char words[] = "refused for user '";
    const char *found = strstr(denial->message, words);
    if (!found)
        return;
    const char *start = found + strlen(words);
    const char *end = strstr(start, "' by backend");
    end = end ? end : strrchr(start, '\'');
    if (end)
        text_format(user, NAME_SIZE, "%.*s", (int)(end - start), start);
}

/* Topic permissions depend on the routing key, which is the program's own choice. */
static bool is_denied(struct inquiry *inquiry, const warren_error *error, bool is_queue) {
    if (error->kind == WARREN_NO_RESOURCE || probe_has_failed(&inquiry->diagnosis->probe))
        inquiry->obstacle = *error;
    if (!broker_error_is_denial(error) ||
        !strstr(error->message, is_queue ? "access to queue '" : "access to exchange '"))
        return false;
    read_user(inquiry->user, error);
    return true;
}

static bool denies_command(struct inquiry *inquiry, const struct command *command, bool is_queue) {
    warren_error error;
    return !probe_command(&inquiry->diagnosis->probe, command, NULL, &error) &&
           is_denied(inquiry, &error, is_queue);
}

static bool denies_publishing(struct inquiry *inquiry, const char *exchange) {
    warren_error error;
    warren_message *message = warren_message_from_bytes("", 0, NULL);
    message_set_text(message, PROPERTY_EXPIRATION, "invalid, so that it is never routed");
    return !probe_publish(&inquiry->diagnosis->probe,
                          (struct route){exchange, inquiry->diagnosis->unique}, message, 1,
                          &error) &&
           is_denied(inquiry, &error, false);
}

static bool denies_queue(struct inquiry *inquiry, enum permission permission, const char *name) {
    static const enum command_kind kinds[] = {COMMAND_DELETE_QUEUE, COMMAND_UNBIND,
                                              COMMAND_CONSUME};
    struct command command = {.kind = kinds[permission]};
    memcpy(command.queue, name, NAME_SIZE);
    memcpy(command.exchange, inquiry->diagnosis->settings->space, NAME_SIZE);
    return denies_command(inquiry, &command, true);
}

/* Reading an exchange is checked after writing to the queue, so it is seen only if that passes. */
static bool denies_exchange(struct inquiry *inquiry, enum permission permission, const char *name) {
    if (permission == WRITE)
        return denies_publishing(inquiry, name);
    struct command command = {.kind = COMMAND_UNBIND};
    if (permission == CONFIGURE) {
        command.kind = COMMAND_DECLARE_EXCHANGE;
        command.arguments = json_pack("{s:b}", "alternate-exchange", true); /* Not a name. */
        if (!command.arguments)
            return error_no_memory(&inquiry->obstacle);
    }
    memcpy(command.queue, inquiry->unique_queue, NAME_SIZE);
    memcpy(command.exchange, name, NAME_SIZE);
    const bool denies = denies_command(inquiry, &command, false);
    json_decref(command.arguments);
    return denies;
}

static void note_missing(struct inquiry *inquiry, enum permission permission, const char *space,
                         const char *name, bool has_more) {
    char *list = inquiry->missing[permission];
    const size_t used = strlen(list);
    text_format(list + used, FINDING_SIZE - used, ", %s%s%s", space, name, has_more ? "*" : "");
}

static void check_resource(struct inquiry *inquiry, const struct resource *resource) {
    const char *space = inquiry->diagnosis->settings->space;
    char name[NAME_SIZE] = "";
    if (!name_format(name, "name", &inquiry->obstacle, "%s%s%s", space, resource->name,
                     is_prefix(resource) ? inquiry->diagnosis->unique : ""))
        return;
    for (enum permission permission = 0; permission < PERMISSION_COUNT; permission++) {
        if (permission == WRITE && resource->is_queue && !resource->is_bound)
            continue;
        if (resource->is_queue ? denies_queue(inquiry, permission, name)
                               : denies_exchange(inquiry, permission, name))
            note_missing(inquiry, permission, space, resource->name, is_prefix(resource));
    }
}

/* The permissions of docs/operations.md. */
static void describe_fix(const struct diagnosis *diagnosis, const char *user,
                         char command[FINDING_SIZE]) {
    char space[2 * NAME_SIZE];
    char *end = space;
    for (const char *at = diagnosis->settings->space; *at; at++) {
        if (strchr("\\^$.|?*+()[]{}", *at))
            *end++ = '\\';
        *end++ = *at;
    }
    *end = '\0';
    char pattern[QUOTED_SIZE];
    char own[QUOTED_SIZE];
    char written[QUOTED_SIZE];
    char name[QUOTED_SIZE];
    text_format(pattern, sizeof pattern, "^%s($|\\.)", space);
    diagnosis_quote(own, pattern);
    text_format(pattern, sizeof pattern, "^(%s($|\\.)|amq\\.default$)", space);
    diagnosis_quote(written, pattern);
    diagnosis_quote(name, *user ? user : "USER");
    char rest[FINDING_SIZE];
    text_format(rest, sizeof rest, "%s %s %s %s", name, own, written, own);
    diagnosis_ctl(diagnosis, command, "set_permissions", rest);
}

/* Returns whether any are missing. The last finding has the fix for them all. */
static bool report_missing(const struct inquiry *inquiry) {
    char fix[FINDING_SIZE];
    describe_fix(inquiry->diagnosis, inquiry->user, fix);
    size_t left = 0;
    for (size_t i = 0; i < PERMISSION_COUNT; i++)
        left += *inquiry->missing[i] != '\0';
    const bool has_any = left > 0;
    for (size_t i = 0; i < PERMISSION_COUNT; i++)
        if (*inquiry->missing[i])
            diagnosis_report(inquiry->diagnosis, WARREN_FINDING_PROBLEM, --left ? NULL : fix,
                             "the user lacks the %s permission on %s", permission_names[i],
                             inquiry->missing[i] + strlen(", "));
    return has_any;
}

void check_permissions(struct diagnosis *diagnosis) {
    struct inquiry inquiry = {.diagnosis = diagnosis};
    if (name_format(inquiry.unique_queue, "queue name", &inquiry.obstacle, NAME_OF_SHARED_QUEUE,
                    diagnosis->settings->space, diagnosis->unique))
        for (size_t i = 0; i < LENGTH_OF(resources); i++)
            check_resource(&inquiry, &resources[i]);
    if (denies_publishing(&inquiry, ""))
        note_missing(&inquiry, WRITE, "", "amq.default", false);
    const bool has_missing = report_missing(&inquiry);
    if (inquiry.obstacle.kind != WARREN_OK)
        diagnosis_report_unknown(diagnosis, &inquiry.obstacle);
    else if (!has_missing)
        diagnosis_report(diagnosis, WARREN_FINDING_OK, NULL,
                         "the user has all that Warren needs in the space \"%s\"",
                         diagnosis->settings->space);
}

void check_refused_vhost(struct diagnosis *diagnosis, const warren_error *denial) {
    char user[NAME_SIZE] = "";
    char fix[FINDING_SIZE];
    read_user(user, denial);
    describe_fix(diagnosis, user, fix);
    diagnosis_report(diagnosis, WARREN_FINDING_PROBLEM, fix,
                     "the user has no permissions in the vhost, so nothing else can be checked");
}
