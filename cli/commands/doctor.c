/* `warren doctor`: reports what would go wrong on this broker. Main thread. */
#include "command.h"
#include "connection.h"
#include "output.h"

#include <string.h>

enum { LEVEL_WIDTH = 9, CHECK_WIDTH = 14 };

static warren_diagnose_options options;
static bool in_json;

static const struct flag flags[] = {
    {"wait", "DURATION", flag_duration, &options.wait_ms,
     "How long to watch for policies that expire things. Default: 1s."},
    {"json", NULL, flag_switch, &in_json, "Prints a JSON object for each finding."},
    {0},
};

static const char *level_name(warren_finding_level level) {
    switch (level) {
    case WARREN_FINDING_OK:
        return "ok";
    case WARREN_FINDING_WARNING:
        return "warning";
    case WARREN_FINDING_PROBLEM:
        return "problem";
    default:
        return "unknown";
    }
}

static void print_line(const char *level, const char *check, const char *text) {
    printf("%-*s%-*s", LEVEL_WIDTH, level, CHECK_WIDTH, check);
    report_bytes(stdout, text, strlen(text));
    putchar('\n');
}

static void print_finding(const warren_finding *finding, void *problems) {
    const char *level = level_name(finding->level);
    *(unsigned *)problems += finding->level == WARREN_FINDING_PROBLEM;
    if (in_json) {
        output_json(json_pack("{s:s, s:s, s:o?, s:o*}", "check", finding->check, "level", level,
                              "text", json_string(finding->text), "command",
                              json_string(finding->command)));
    } else {
        print_line(level, finding->check, finding->text);
        if (finding->command)
            print_line("", "", finding->command);
    }
    fflush(stdout); /* The next check may take a while. output_finish reports an error. */
}

static enum exit_status run(const char *const *operands) {
    warren_error error = {0};
    unsigned problems = 0;
    options.state = &problems;
    if (!connection_diagnose(print_finding, options, &error))
        return output_finish(report(&error));
    if (problems)
        complain("found %u %s", problems, problems == 1 ? "problem" : "problems");
    return output_finish(problems ? EXIT_BROKER : EXIT_DONE);
}

const struct command doctor_command = {
    .name = "doctor",
    .operands = "",
    .summary = "Checks the broker for what would go wrong, before going live.",
    .notes = "Run it with the URL and the space of your programs, on their machine. It disturbs\n"
             "no running service and leaves nothing behind. The exit status is 5 if it finds a\n"
             "problem, and 0 if it has only warnings.\n"
             "Example: warren doctor --space shop",
    .flags = flags,
    .run = run,
};
