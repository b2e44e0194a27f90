/* Parses the command line with getopt_long, from tables of flags. Main thread. */
#include "arguments.h"

#include "report.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

enum { MAX_FLAGS = 64, FIRST_LONG_CODE = 256, HELP_COLUMN = 28 };

char **arguments_of_program;

struct getopt_spec {
    const struct flag *flags[MAX_FLAGS];
    struct option options[MAX_FLAGS + 1];
    char letters[sizeof "+:" + (size_t)2 * MAX_FLAGS];
    int count;
};

static void add_flag(struct getopt_spec *getopt_spec, const struct flag *flag) {
    const int index = getopt_spec->count++;
    getopt_spec->flags[index] = flag;
    getopt_spec->options[index] = (struct option){
        .name = flag->name,
        .has_arg = flag->value ? required_argument : no_argument,
        .val = flag->letter ? flag->letter : FIRST_LONG_CODE + index,
    };
    if (flag->letter) {
        char *end = strchr(getopt_spec->letters, '\0');
        end[0] = flag->letter;
        end[1] = flag->value ? ':' : '\0';
    }
}

static const struct flag *flag_of_code(const struct getopt_spec *getopt_spec, int code) {
    for (int i = 0; i < getopt_spec->count; i++)
        if (getopt_spec->options[i].val == code)
            return getopt_spec->flags[i];
    return NULL;
}

static bool read_option(const struct getopt_spec *getopt_spec, int code, const char *word) {
    const struct flag *flag = flag_of_code(getopt_spec, code);
    if (flag)
        return flag->read(flag, optarg);
    flag = flag_of_code(getopt_spec, optopt);
    if (flag)
        return complain("--%s %s", flag->name, flag->value ? "needs a value" : "takes no value");
    return complain("unknown option %.*s", arguments_quotable(word), word);
}

static bool is_negative_number(const char *word) {
    return word[0] == '-' && isdigit((unsigned char)word[1]);
}

bool arguments_next(struct arguments *arguments, const struct flag *const *tables,
                    const char **operand) {
    /* "+" stops getopt from reordering the arguments, and ":" from printing its own errors. */
    struct getopt_spec getopt_spec = {.letters = "+:"};
    for (; *tables; tables++)
        for (const struct flag *flag = *tables; flag->name && getopt_spec.count < MAX_FLAGS; flag++)
            add_flag(&getopt_spec, flag);

    *operand = NULL;
    while (!*operand && optind < arguments->count) {
        const char *word = arguments->words[optind];
        if (arguments->past_options || word[0] != '-' || !word[1] || is_negative_number(word)) {
            *operand = word;
            optind++;
        } else if (strcmp(word, "--") == 0) {
            arguments->past_options = true;
            optind++;
        } else {
            const int code = getopt_long(arguments->count, arguments->words, getopt_spec.letters,
                                         getopt_spec.options, NULL);
            if (!read_option(&getopt_spec, code, word))
                return false;
        }
    }
    return true;
}

int arguments_quotable(const char *word) {
    return (int)strcspn(word, "=:");
}

void arguments_describe(const struct flag *flags) {
    for (const struct flag *flag = flags; flag->name; flag++) {
        int width = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
        width += printf("--%s %s", flag->name, flag->value ? flag->value : "");
        printf("%*s %s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 0, "", flag->help);
    }
}
