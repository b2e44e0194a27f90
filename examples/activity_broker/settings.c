/* The command line, read once on the main thread. */
#include "settings.h"

#include <ctype.h>
#include <err.h>
#include <getopt.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: activity-broker [OPTION]...\n"
    "Takes numbered events in any order, and tells each user theirs in order.\n\n"
    "  --event_source_port PORT  where events come in (9090; 0 picks a free one)\n"
    "  --subscriber_port PORT    where users connect (9099; 0 picks a free one)\n"
    "  --host ADDRESS            to listen on (127.0.0.1)\n"
    "  --url URL                 the broker that carries the events (mem://activity)\n"
    "  --gap_timeout_ms N        how long to wait for a missing event (10000)\n"
    "  --max_held N              events that may wait for a missing one (20000)\n"
    "  --max_backlog BYTES       unsent lines, of all users together (16777216)\n";

static const struct settings defaults = {
    .host = "127.0.0.1",
    .url = "mem://activity",
    .event_source_port = 9090,
    .subscriber_port = 9099,
    .gap_timeout_ms = 10000,
    .max_held = 20000,
    .max_backlog = 16 << 20,
};

static const struct option options[] = {
    {"event_source_port", required_argument, NULL, 'e'},
    {"subscriber_port", required_argument, NULL, 's'},
    {"host", required_argument, NULL, 'a'},
    {"url", required_argument, NULL, 'u'},
    {"gap_timeout_ms", required_argument, NULL, 'g'},
    {"max_held", required_argument, NULL, 'm'},
    {"max_backlog", required_argument, NULL, 'b'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static bool read_number(const char *name, unsigned min, unsigned max, unsigned *value) {
    enum { DECIMAL = 10 };
    char *end = NULL;
    const unsigned long long number = strtoull(optarg, &end, DECIMAL);
    *value = (unsigned)number;
    if (isdigit((unsigned char)*optarg) && !*end && number >= min && number <= max)
        return true;
    warnx("--%s takes a number from %u to %u, not \"%s\"", name, min, max, optarg);
    return false;
}

static bool read_option(struct settings *settings, int letter, const char *name) {
    enum { MAX_HELD = 60000 };
    switch (letter) {
    case 'e':
        return read_number(name, 0, UINT16_MAX, &settings->event_source_port);
    case 's':
        return read_number(name, 0, UINT16_MAX, &settings->subscriber_port);
    case 'g':
        return read_number(name, 1, UINT_MAX, &settings->gap_timeout_ms);
    case 'm':
        return read_number(name, 1, MAX_HELD, &settings->max_held);
    case 'b':
        return read_number(name, 1, UINT_MAX, &settings->max_backlog);
    case 'a':
        settings->host = optarg;
        return true;
    case 'u':
        settings->url = optarg;
        return true;
    default:
        return false;
    }
}

int settings_parse(struct settings *settings, int count, char **arguments) {
    *settings = defaults;
    int index = 0;
    for (int letter = 0; (letter = getopt_long(count, arguments, "h", options, &index)) != -1;) {
        if (letter == 'h') {
            fputs(usage, stdout);
            return EXIT_SUCCESS;
        }
        if (!read_option(settings, letter, options[index].name))
            return EXIT_USAGE;
    }
    if (optind == count)
        return KEEP_GOING;
    warnx("\"%s\" is not an option; try --help", arguments[optind]);
    return EXIT_USAGE;
}
