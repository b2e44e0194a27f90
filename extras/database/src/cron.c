/* Parses a cron line. It does not depend on the locale. No state. */
#include "cron.h"

#include "errors.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define BLANKS " \t\r\n"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyz"

enum { DECIMAL = 10, SHORTEST_NAME = 3, LARGE_NUMBER = 10000, MONTHS = 12 };

static const char *const month_names[] = {
    "january", "february",  "march",   "april",    "may",      "june", "july",
    "august",  "september", "october", "november", "december", NULL,
};
static const char *const weekday_names[] = {
    "sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", NULL,
};

static const struct field {
    const char *title;
    int least;
    int most;
    int count;                /* Of different values. Sunday is both 0 and 7. */
    const char *const *names; /* From `least` on. */
} fields[CRON_FIELD_COUNT] = {
    [CRON_MINUTE] = {"minute", 0, 59, 60},
    [CRON_HOUR] = {"hour", 0, 23, 24},
    [CRON_DAY] = {"day of the month", 1, 31, 31},
    [CRON_MONTH] = {"month", 1, 12, 12, month_names},
    [CRON_WEEKDAY] = {"day of the week", 0, 7, 7, weekday_names},
};

/* Reads one field, which ends at a blank or at the end of the line. */
struct parser {
    const struct field *field;
    const char *start;
    const char *next;
    warren_error *error;
};

/* ---- One field ---- */

WARREN_PRINTF(2, 3)
static bool refuse(const struct parser *parser, const char *format, ...) {
    enum { MOST_QUOTED = 100 };
    char reason[WARREN_ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    return fail(parser->error, INVALID_ARGUMENT, "the cron line's %s is \"%.*s\": %s",
                parser->field->title, (int)MIN(strcspn(parser->start, " "), MOST_QUOTED),
                parser->start, reason);
}

static bool accept(struct parser *parser, char character) {
    const bool is_next = *parser->next == character;
    parser->next += is_next;
    return is_next;
}

/* Returns -1 if there is none. */
static int read_number(struct parser *parser) {
    size_t digits = strspn(parser->next, DIGITS);
    int number = digits ? 0 : -1;
    for (; digits; digits--, parser->next++)
        number = MIN(number * DECIMAL + (*parser->next - '0'), LARGE_NUMBER);
    return number;
}

/* Three letters or more will do, as in "tue", "tues" and "tuesday". Returns -1 if there is none. */
static int read_name(struct parser *parser) {
    const char *const *names = parser->field->names;
    const size_t size = strspn(parser->next, LETTERS);
    for (int i = 0; names && size >= SHORTEST_NAME && names[i]; i++) {
        if (strncmp(names[i], parser->next, size) == 0) {
            parser->next += size;
            return parser->field->least + i;
        }
    }
    return -1;
}

static bool read_value(struct parser *parser, int *value) {
    const struct field *field = parser->field;
    *value = read_number(parser);
    if (*value < 0)
        *value = read_name(parser);
    if (*value >= field->least && *value <= field->most)
        return true;
    if (field->names)
        return refuse(parser, "a value must be from %d to %d, or a name such as %.3s", field->least,
                      field->most, field->names[1]);
    return refuse(parser, "a value must be from %d to %d", field->least, field->most);
}

static bool accept_wildcard(struct parser *parser) {
    const bool is_day =
        parser->field == &fields[CRON_DAY] || parser->field == &fields[CRON_WEEKDAY];
    return accept(parser, '*') || (is_day && accept(parser, '?'));
}

/* `last` is past the field's end if the range wraps around, as "fri-mon" does. */
static bool read_range(struct parser *parser, int *first, int *last) {
    const struct field *field = parser->field;
    *first = field->least;
    *last = field->least + field->count - 1;
    if (accept_wildcard(parser))
        return true;
    if (!read_value(parser, first))
        return false;
    if (!accept(parser, '-')) {
        *last = *parser->next == '/' ? MAX(*first, *last) : *first;
        return true;
    }
    if (!read_value(parser, last))
        return false;
    if (*last < *first)
        *last += field->count;
    return true;
}

static bool read_item(struct parser *parser, uint64_t *values) {
    const struct field *field = parser->field;
    int first = 0;
    int last = 0;
    if (!read_range(parser, &first, &last))
        return false;
    const int step = accept(parser, '/') ? read_number(parser) : 1;
    if (step < 1 || step > field->count)
        return refuse(parser, "a step must be from 1 to %d; every_ms gives any other interval",
                      field->count);
    for (int value = first; value <= last; value += step)
        *values |= UINT64_C(1) << (field->least + (value - field->least) % field->count);
    return true;
}

static bool read_field(struct parser *parser, uint64_t *values) {
    do {
        if (!read_item(parser, values))
            return false;
    } while (accept(parser, ','));
    return !*parser->next || accept(parser, ' ') ||
           refuse(parser, "a field has only values, *, ranges, steps and commas");
}

/* ---- The line ---- */

static bool normalise(const char *line, char text[CRON_TEXT_SIZE], warren_error *error) {
    size_t size = 0;
    for (line += strspn(line, BLANKS); *line; size++) {
        const size_t blanks = strspn(line, BLANKS);
        if (!line[blanks])
            break;
        if (size == CRON_TEXT_SIZE - 1)
            return fail(error, TOO_LARGE, "the cron line has more than %zu bytes", size);
        if (blanks)
            text[size] = ' ';
        else
            text[size] = (char)(*line >= 'A' && *line <= 'Z' ? *line - 'A' + 'a' : *line);
        line += MAX(blanks, 1);
    }
    text[size] = '\0';
    return true;
}

static bool expand_name(char text[CRON_TEXT_SIZE], warren_error *error) {
    static const char *const lines[][2] = {
        {"@hourly", "0 * * * *"},   {"@daily", "0 0 * * *"},   {"@midnight", "0 0 * * *"},
        {"@weekly", "0 0 * * 0"},   {"@monthly", "0 0 1 * *"}, {"@yearly", "0 0 1 1 *"},
        {"@annually", "0 0 1 1 *"},
    };
    if (*text != '@')
        return true;
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        if (strcmp(text, lines[i][0]) == 0) {
            (void)snprintf(text, CRON_TEXT_SIZE, "%s", lines[i][1]);
            return true;
        }
    }
    return fail(error, INVALID_ARGUMENT,
                "the cron line \"%.100s\" is none of @hourly, @daily, @midnight, @weekly, "
                "@monthly, @yearly and @annually; every_ms gives an interval",
                text);
}

static bool check_field_count(const char *text, warren_error *error) {
    int count = *text != '\0';
    for (const char *rest = text; *rest; rest++)
        count += *rest == ' ';
    if (count == CRON_FIELD_COUNT)
        return true;
    const char *hint = count > CRON_FIELD_COUNT ? ", with no seconds, year or command" : "";
    return fail(error, INVALID_ARGUMENT,
                "the cron line \"%.100s\" has %d fields; it needs five: minute, hour, day of the "
                "month, month and day of the week%s",
                text, count, strstr(text, "tz=") ? ". Give the zone as time_zone" : hint);
}

/* Every date falls on every day of the week in some year, so only the date matters. */
static bool check_that_it_fires(const struct cron *cron, warren_error *error) {
    static const int most_days[MONTHS] = {31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    const int first_day = __builtin_ctzll(cron->values[CRON_DAY]);
    for (int month = 1; month <= MONTHS; month++)
        if (cron_has(cron, CRON_MONTH, month) && first_day <= most_days[month - 1])
            return true;
    return cron_takes_either_day(cron) ||
           fail(error, INVALID_ARGUMENT,
                "the cron line \"%.100s\" never fires: none of its months has a day %d", cron->text,
                first_day);
}

bool cron_parse(const char *line, struct cron *cron, warren_error *error) {
    *cron = (struct cron){0};
    if (!normalise(line, cron->text, error) || !expand_name(cron->text, error) ||
        !check_field_count(cron->text, error))
        return false;
    const char *next = cron->text;
    for (size_t i = 0; i < CRON_FIELD_COUNT; i++) {
        struct parser parser = {&fields[i], next, next, error};
        cron->is_wildcard[i] = *next == '*' || *next == '?';
        if (!read_field(&parser, &cron->values[i]))
            return false;
        next = parser.next;
    }
    return check_that_it_fires(cron, error);
}
