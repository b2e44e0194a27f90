/* The settings from the command line. They do not change after parsing. */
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

/* Returns KEEP_GOING, or prints help or an error and returns an exit status. */
int settings_parse(struct settings *settings, int count, char **arguments);

#endif
