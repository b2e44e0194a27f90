/* Parses the lines that an event source sends. No state. */
#include "activity.h"

#include <ctype.h>
#include <string.h>

enum { MAX_FIELDS = 4, MAX_DIGITS = 18, DECIMAL = 10 };

struct span {
    const char *text;
    size_t size;
};

static struct span trimmed(struct span span) {
    while (span.size && isspace((unsigned char)span.text[span.size - 1]))
        span.size--;
    while (span.size && isspace((unsigned char)span.text[0]))
        span = (struct span){span.text + 1, span.size - 1};
    return span;
}

bool user_id_parse(const char *text, size_t size, char id[MAX_USER_ID + 1]) {
    const struct span span = trimmed((struct span){text, size});
    if (span.size == 0 || span.size > MAX_USER_ID)
        return false;
    for (size_t i = 0; i < span.size; i++)
        if (iscntrl((unsigned char)span.text[i]) || span.text[i] == '|')
            return false;
    memcpy(id, span.text, span.size);
    id[span.size] = '\0';
    return true;
}

/* Returns how many fields there are, which may be more than it stored. */
static size_t split(struct span line, struct span fields[MAX_FIELDS]) {
    size_t count = 0;
    for (size_t start = 0, end = 0; end <= line.size; end++) {
        if (end < line.size && line.text[end] != '|')
            continue;
        if (count < MAX_FIELDS)
            fields[count] = trimmed((struct span){line.text + start, end - start});
        count++;
        start = end + 1;
    }
    return count;
}

static int64_t parse_number(struct span field) {
    int64_t number = 0;
    for (size_t i = 0; i < field.size; i++) {
        if (i == MAX_DIGITS || !isdigit((unsigned char)field.text[i]))
            return 0;
        number = number * DECIMAL + (field.text[i] - '0');
    }
    return number;
}

static size_t fields_of_kind(struct span kind) {
    switch (kind.size == 1 ? kind.text[0] : '\0') {
    case ACTIVITY_BROADCAST:
        return 2;
    case ACTIVITY_STATUS:
        return 3;
    case ACTIVITY_FOLLOW:
    case ACTIVITY_UNFOLLOW:
    case ACTIVITY_PRIVATE:
        return 4;
    default:
        return 0;
    }
}

const char *activity_parse(const char *line, size_t size, struct activity *activity) {
    struct span fields[MAX_FIELDS] = {0};
    const size_t count = split((struct span){line, size}, fields);
    activity->number = parse_number(fields[0]);
    activity->from[0] = activity->to[0] = '\0';
    if (activity->number == 0)
        return "it does not start with a number from 1 up";
    const size_t wanted = fields_of_kind(fields[1]);
    if (wanted == 0)
        return "its type is none of F, U, B, P and S";
    if (count != wanted)
        return "it has the wrong number of fields for its type";
    activity->kind = (enum activity_kind)fields[1].text[0];
    if ((count > 2 && !user_id_parse(fields[2].text, fields[2].size, activity->from)) ||
        (count > 3 && !user_id_parse(fields[3].text, fields[3].size, activity->to)))
        return "a user id is empty, over 64 bytes or holds a control character";
    return NULL;
}
