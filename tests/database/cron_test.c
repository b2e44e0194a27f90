/* What a cron line means, and when it fires. The C library, under TZ, is the reference. */
#include "core/container.h"
#include "core/text.h"
#include "support/harness.h"
#include "timetable.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR, MS = 1000, TEXT_SIZE = 256 };

static warren_error error;

/* From text such as "2026-03-29 01:00", in UTC. */
static int64_t time_of(const char *text) {
    struct tm parts = {0};
    ck_assert_ptr_nonnull(strptime(text, "%Y-%m-%d %H:%M", &parts));
    return timegm(&parts);
}

static struct timetable timetable_of(const char *line, const char *zone) {
    struct timetable timetable;
    assert_ok(timetable_init(&timetable,
                             &(warren_schedule_options){.cron = line, .time_zone = zone}, &error),
              &error);
    return timetable;
}

/* The slots that follow `after` are `slots`, which ends with NULL. All are in UTC. */
struct example {
    const char *line;
    const char *zone;
    const char *after;
    const char *slots[6];
};

static void check_examples(const struct example *examples, size_t count) {
    for (const struct example *example = examples; example < examples + count; example++) {
        struct timetable timetable = timetable_of(example->line, example->zone);
        int64_t slot_ms = time_of(example->after) * MS;
        for (const char *const *expected = example->slots; *expected; expected++) {
            slot_ms = timetable_next(&timetable, slot_ms);
            ck_assert_msg(slot_ms == time_of(*expected) * MS, "\"%s\" is %ld s from %s",
                          timetable.text, (long)(slot_ms / MS - time_of(*expected)), *expected);
        }
        timetable_destroy(&timetable);
    }
}

/* ---- Parsing ---- */

START_TEST(lines_are_read_as_people_write_them) {
    static const char *const pairs[][2] = {
        {"  0\t9   * *\tMON-Fri \r\n", "0 9 * * 1,2,3,4,5"},
        {"00 09 01 JAN,july,Sept *", "0 9 1 1,7,9 *"},
        {"0 0 * * 7", "0 0 * * 0"},
        {"0 0 * * 5-7", "0 0 * * 0,5,6"},
        {"0 0 * * mon-sun", "0 0 * * 0,1,2,3,4,5,6"},
        {"0 0 * * 0-7", "0 0 * * 0,1,2,3,4,5,6"},
        {"0 0 * * tues,thursday", "0 0 * * 2,4"},
        {"0 22-2 * nov-feb fri-mon", "0 0,1,2,22,23 * 1,2,11,12 0,1,5,6"},
        {"*/20 */7 */10 */5 */3", "0,20,40 0,7,14,21 1,11,21,31 1,6,11 0,3,6"},
        {"5/20 1-10/4,23 * * *", "5,25,45 1,5,9,23 * * *"},
        {"*/60 */24 * * *", "0 0 * * *"},
        {"0 0 ? * ?", "0 0 * * *"},
        {"@hourly", "0 * * * *"},
        {" @Daily\n", "0 0 * * *"},
        {"@midnight", "0 0 * * *"},
        {"@weekly", "0 0 * * sun"},
        {"@monthly", "0 0 1 * *"},
        {"@yearly", "0 0 1 jan *"},
        {"@annually", "0 0 1 jan *"},
    };
    for (size_t i = 0; i < LENGTH_OF(pairs); i++) {
        struct cron written;
        struct cron plain;
        assert_ok(cron_parse(pairs[i][0], &written, &error), &error);
        assert_ok(cron_parse(pairs[i][1], &plain, &error), &error);
        ck_assert_msg(memcmp(written.values, plain.values, sizeof plain.values) == 0, "%s",
                      pairs[i][0]);
    }
}
END_TEST

START_TEST(a_wrong_line_is_refused_with_its_field_and_the_reason) {
    static const char *const cases[][2] = {
        {"", "has 0 fields"},
        {"* * * *", "has 4 fields"},
        {"0 0 12 * * ?", "has 6 fields; it needs five"},
        {"0 3 * * * /bin/backup", "no seconds, year or command"},
        {"CRON_TZ=Europe/Oslo 0 3 * * *", "Give the zone as time_zone"},
        {"60 * * * *", "minute is \"60\": a value must be from 0 to 59"},
        {"4294967297 * * * *", "from 0 to 59"},
        {"? * * * *", "minute is \"?\""},
        {"0 24 * * *", "hour is \"24\""},
        {"0 1,,2 * * *", "hour is \"1,,2\""},
        {"0 1- * * *", "hour is \"1-\""},
        {"0 -1 * * *", "hour is \"-1\""},
        {"0 0 0 * *", "day of the month is \"0\": a value must be from 1 to 31"},
        {"0 0 15W * *", "day of the month is \"15w\": a field has only"},
        {"0 0 * mon *", "month is \"mon\": a value must be from 1 to 12, or a name such as feb"},
        {"0 0 * ma *", "month is \"ma\""},
        {"0 0 * * 8", "day of the week is \"8\""},
        {"0 0 * * fri#2", "day of the week is \"fri#2\""},
        {"0 0 * * mondays", "day of the week is \"mondays\""},
        {"*/0 * * * *", "a step must be from 1 to 60"},
        {"*/ * * * *", "a step must be"},
        {"*/90 * * * *", "every_ms gives any other interval"},
        {"@reboot", "is none of @hourly"},
        {"@every 5m", "every_ms gives an interval"},
        {"0 0 30 feb *", "never fires: none of its months has a day 30"},
        {"0 0 31 4,6 */2", "never fires"},
    };
    struct cron cron;
    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        ck_assert_msg(!cron_parse(cases[i][0], &cron, &error), "%s", cases[i][0]);
        assert_error(&error, WARREN_INVALID, cases[i][1]);
    }
    char long_line[CRON_TEXT_SIZE + 1] = {0};
    memset(long_line, '1', CRON_TEXT_SIZE);
    ck_assert(!cron_parse(long_line, &cron, &error));
    assert_error(&error, WARREN_TOO_LARGE, "more than 511 bytes");
}
END_TEST

START_TEST(an_unknown_zone_is_refused_by_name) {
    static const char *const names[] = {
        "Europe/Olso", "Europe", "", "CEST", "UTC+2", "+02:00", "localtime", "Europe/../UTC",
    };
    for (size_t i = 0; i < LENGTH_OF(names); i++) {
        char words[TEXT_SIZE];
        text_format(words, sizeof words, "the time zone \"%s\"", names[i]);
        ck_assert_ptr_null(time_zone_load(names[i], &error));
        assert_error(&error, WARREN_INVALID, words);
    }
}
END_TEST

START_TEST(the_default_zone_is_utc_whatever_tz_says_and_needs_no_tzdata) {
    setenv("TZ", "Asia/Tokyo", true);
    setenv("TZDIR", "/nonexistent", true);
    static const struct example examples[] = {
        {"0 3 * * *", NULL, "2026-01-01 00:00", {"2026-01-01 03:00"}},
        {"0 3 * * *", "UTC", "2026-01-01 03:00", {"2026-01-02 03:00"}},
    };
    check_examples(examples, LENGTH_OF(examples));
    ck_assert_ptr_null(time_zone_load("Europe/Oslo", &error));
    assert_error(&error, WARREN_INVALID, "is not in /nonexistent");
}
END_TEST

/* ---- Days ---- */

START_TEST(a_day_needs_either_field_unless_one_is_a_wildcard) {
    static const struct example examples[] = {
        {"0 0 13 * fri", NULL, "2026-01-08 00:00", {"2026-01-09 00:00", "2026-01-13 00:00"}},
        {"0 0 30 feb mon", NULL, "2026-01-01 00:00", {"2026-02-02 00:00"}},
        {"0 0 */2 * fri", NULL, "2026-01-01 00:00", {"2026-01-09 00:00", "2026-01-23 00:00"}},
        {"0 0 ? * fri", NULL, "2026-01-02 00:00", {"2026-01-09 00:00"}},
    };
    check_examples(examples, LENGTH_OF(examples));
}
END_TEST

START_TEST(a_rare_date_is_found) {
    static const struct example examples[] = {
        {"0 0 31 * *", NULL, "2026-01-31 00:00", {"2026-03-31 00:00", "2026-05-31 00:00"}},
        {"0 0 29 2 *", NULL, "2096-01-01 00:00", {"2096-02-29 00:00", "2104-02-29 00:00"}},
        {"0 0 29 2 *", NULL, "2397-01-01 00:00", {"2400-02-29 00:00"}},
        {"0 0 29 2 */7", "Europe/Oslo", "2088-03-01 00:00", {"2128-02-28 23:00"}},
    };
    check_examples(examples, LENGTH_OF(examples));
}
END_TEST

/* ---- Summer time ---- */

/* In 2024 Oslo went from 02:00 to 03:00 at 01:00 UTC on 31 March, and back on 27 October. */
START_TEST(a_skipped_local_time_runs_once_at_the_change) {
    static const struct example examples[] = {
        {"30 2 * * *",
         "Europe/Oslo",
         "2024-03-30 00:00",
         {"2024-03-30 01:30", "2024-03-31 01:00", "2024-04-01 00:30"}},
        {"0,30 2,3 * * *",
         "Europe/Oslo",
         "2024-03-31 00:00",
         {"2024-03-31 01:00", "2024-03-31 01:30", "2024-04-01 00:00"}},
        /* From 02:00 to 02:30. */
        {"15 2 * * *",
         "Australia/Lord_Howe",
         "2024-10-04 00:00",
         {"2024-10-04 15:45", "2024-10-05 15:30", "2024-10-06 15:15"}},
        /* From midnight to 01:00. */
        {"@daily",
         "America/Santiago",
         "2024-09-07 00:00",
         {"2024-09-07 04:00", "2024-09-08 04:00", "2024-09-09 03:00"}},
        /* Samoa had no 30 December 2011. */
        {"0 12 30 12 *", "Pacific/Apia", "2011-12-01 00:00", {"2011-12-30 10:00"}},
    };
    check_examples(examples, LENGTH_OF(examples));
}
END_TEST

START_TEST(a_repeated_local_time_runs_only_the_first_time) {
    static const struct example examples[] = {
        {"30 2 * * *", "Europe/Oslo", "2024-10-27 00:00", {"2024-10-27 00:30", "2024-10-28 01:30"}},
        {"30 2 * * *", "Europe/Oslo", "2024-10-27 01:10", {"2024-10-28 01:30"}},
        /* From 02:00 to 01:30. */
        {"45 1 * * *",
         "Australia/Lord_Howe",
         "2024-04-06 00:00",
         {"2024-04-06 14:45", "2024-04-07 15:15"}},
        /* From 01:00 to midnight. */
        {"@daily", "America/Havana", "2024-11-03 00:00", {"2024-11-03 04:00", "2024-11-04 05:00"}},
    };
    check_examples(examples, LENGTH_OF(examples));
}
END_TEST

START_TEST(a_wildcard_minute_or_hour_follows_the_clock) {
    static const struct example examples[] = {
        {"30 * * * *",
         "Europe/Oslo",
         "2024-03-31 00:00",
         {"2024-03-31 00:30", "2024-03-31 01:30", "2024-03-31 02:30"}},
        {"@hourly",
         "Europe/Oslo",
         "2024-10-26 23:00",
         {"2024-10-27 00:00", "2024-10-27 01:00", "2024-10-27 02:00"}},
        {"*/30 2 * * *", "Europe/Oslo", "2024-03-31 00:00", {"2024-04-01 00:00"}},
        {"*/30 2 * * *",
         "Europe/Oslo",
         "2024-10-26 23:00",
         {"2024-10-27 00:00", "2024-10-27 00:30", "2024-10-27 01:00", "2024-10-27 01:30",
          "2024-10-28 01:00"}},
    };
    check_examples(examples, LENGTH_OF(examples));
}
END_TEST

/* ---- Against a reference that looks at every minute ---- */

enum { WINDOW_MINUTES = 4 * 24 * 60, LINES_FOR_A_WINDOW = 40 };

/* A random field, made without the parser. */
struct model_field {
    bool has[60];
    bool is_wildcard;
};

static int below(int64_t bound, uint64_t *seed) {
    return (int)test_random(seed, (uint32_t)bound);
}

static void add_field(struct model_field *field, int least, int most, uint64_t *seed, char *line) {
    *field = (struct model_field){.is_wildcard = test_random(seed, 5) < (least ? 4U : 2U)};
    for (uint32_t items = field->is_wildcard ? 1 : 1 + test_random(seed, 3); items; items--) {
        /* Small hours are the ones in which the clocks change. */
        const int spread = most == 23 && test_random(seed, 2) ? 4 : most - least + 1;
        const int first = least + (field->is_wildcard ? 0 : below(spread, seed));
        const int last = field->is_wildcard ? most : first + below(least + spread - first, seed);
        const int step = test_random(seed, 2) ? 1 : 1 + below(6, seed);
        for (int value = first; value <= last; value += step)
            field->has[value] = true;
        char *end = line + strlen(line);
        if (field->is_wildcard)
            text_format(end, TEXT_SIZE - (size_t)(end - line), "*/%d ", step);
        else
            text_format(end, TEXT_SIZE - (size_t)(end - line), "%d-%d/%d%s", first, last, step,
                        items > 1 ? "," : " ");
    }
}

static bool model_matches(const struct model_field *model, int64_t local) {
    struct tm parts;
    gmtime_r(&(time_t){local}, &parts);
    const bool has_day = model[CRON_DAY].has[parts.tm_mday];
    const bool has_weekday = model[CRON_WEEKDAY].has[parts.tm_wday];
    const bool needs_both = model[CRON_DAY].is_wildcard || model[CRON_WEEKDAY].is_wildcard;
    return model[CRON_MINUTE].has[parts.tm_min] && model[CRON_HOUR].has[parts.tm_hour] &&
           model[CRON_MONTH].has[parts.tm_mon + 1] &&
           (needs_both ? has_day && has_weekday : has_day || has_weekday);
}

static int64_t local_time(int64_t time) {
    struct tm parts;
    localtime_r(&(time_t){time}, &parts);
    return time + parts.tm_gmtoff;
}

/* `locals` has the local time of each minute from `start`. Returns the number of slots. */
static long check_random_line(const char *zone, int64_t start, const int64_t *locals,
                              uint64_t *seed) {
    static const int bounds[CRON_FIELD_COUNT][2] = {{0, 59}, {0, 23}, {1, 31}, {1, 12}, {0, 6}};
    struct model_field model[CRON_FIELD_COUNT];
    char line[TEXT_SIZE] = "";
    for (size_t i = 0; i < CRON_FIELD_COUNT; i++)
        add_field(&model[i], bounds[i][0], bounds[i][1], seed, line);
    if (!cron_parse(line, &(struct cron){0}, &error)) {
        assert_error(&error, WARREN_INVALID, "never fires");
        return 0;
    }
    struct timetable timetable = timetable_of(line, zone);
    const bool is_fixed = !model[CRON_MINUTE].is_wildcard && !model[CRON_HOUR].is_wildcard;
    const int64_t first_ms = timetable_next(&timetable, start * MS);
    int64_t previous_ms = start * MS;
    int64_t reached = locals[0];
    long count = 0;
    for (int i = 1; i < WINDOW_MINUTES; i++) {
        bool fires = !is_fixed && model_matches(model, locals[i]);
        for (; is_fixed && reached < locals[i]; reached += MINUTE)
            fires |= model_matches(model, reached + MINUTE);
        if (!fires)
            continue;
        const int64_t slot_ms = (start + (int64_t)i * MINUTE) * MS;
        const int64_t between_ms = previous_ms + below(slot_ms - previous_ms, seed);
        if (timetable_next(&timetable, previous_ms) != slot_ms ||
            timetable_next(&timetable, between_ms) != slot_ms ||
            (count % 64 == 1 && timetable_latest(&timetable, first_ms, between_ms) != previous_ms))
            ck_abort_msg("\"%s\" is wrong before %ld", timetable.text, (long)slot_ms);
        previous_ms = slot_ms;
        count++;
    }
    ck_assert_int_ge(timetable_next(&timetable, previous_ms) / MS,
                     start + (int64_t)WINDOW_MINUTES * MINUTE);
    timetable_destroy(&timetable);
    return count;
}

/* Two days before a change of the clocks, if one comes within a year of a random day. */
static int64_t pick_window(uint64_t *seed) {
    int64_t day = time_of("2005-01-01 12:00") + (int64_t)test_random(seed, 45 * 365) * DAY;
    for (int i = 0; i < 365 && local_time(day + DAY) - local_time(day) == DAY; i++)
        day += DAY;
    return day - (int64_t)2 * DAY;
}

START_TEST(random_lines_fire_when_a_scan_of_every_minute_says) {
    static const char *const zones[] = {
        "UTC",
        "Europe/Oslo",
        "Europe/London",
        "America/Santiago",
        "America/Havana",
        "Australia/Lord_Howe",
        "Africa/Casablanca",
        "Asia/Kathmandu",
        "America/Nuuk",
        "Antarctica/Troll",
        "America/Mexico_City",
    };
    static int64_t locals[WINDOW_MINUTES];
    uint64_t seed = 1;
    long slots = 0;
    for (size_t round = 0; round < 3 * LENGTH_OF(zones); round++) {
        const char *zone = zones[round % LENGTH_OF(zones)];
        setenv("TZ", zone, true);
        tzset();
        const int64_t start = pick_window(&seed);
        for (int i = 0; i < WINDOW_MINUTES; i++)
            locals[i] = local_time(start + (int64_t)i * MINUTE);
        for (int i = 0; i < LINES_FOR_A_WINDOW; i++)
            slots += check_random_line(zone, start, locals, &seed);
    }
    ck_assert_int_gt(slots, 10000);
}
END_TEST

Suite *test_suite(void) {
    Suite *suite = suite_create("cron");
    TCase *tests = test_case(suite, "cron");
    tcase_add_test(tests, lines_are_read_as_people_write_them);
    tcase_add_test(tests, a_wrong_line_is_refused_with_its_field_and_the_reason);
    tcase_add_test(tests, an_unknown_zone_is_refused_by_name);
    tcase_add_test(tests, the_default_zone_is_utc_whatever_tz_says_and_needs_no_tzdata);
    tcase_add_test(tests, a_day_needs_either_field_unless_one_is_a_wildcard);
    tcase_add_test(tests, a_rare_date_is_found);
    tcase_add_test(tests, a_skipped_local_time_runs_once_at_the_change);
    tcase_add_test(tests, a_repeated_local_time_runs_only_the_first_time);
    tcase_add_test(tests, a_wildcard_minute_or_hour_follows_the_clock);
    tcase_add_test(tests, random_lines_fire_when_a_scan_of_every_minute_says);
    return suite;
}
