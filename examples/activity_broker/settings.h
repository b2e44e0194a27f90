/* The command line. */
#ifndef ACTIVITY_SETTINGS_H
#define ACTIVITY_SETTINGS_H

enum { EXIT_USAGE = 2, KEEP_GOING = -1 };

struct settings {
    const char *host;
    const char *url;
    unsigned event_source_port;
    unsigned subscriber_port;
    unsigned gap_timeout_ms;
    unsigned max_held;
    unsigned max_backlog;
};

/* Returns KEEP_GOING, or the status to exit with, having said why. */
int settings_parse(struct settings *settings, int count, char **arguments);

#endif
