/* Tables of flags on top of getopt_long. Main thread. */
#include "arguments.h"

#include "report.h"

#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>

enum { MAX_FLAGS = 64, FIRST_LONG_CODE = 256, HELP_COLUMN = 26 };

struct grammar {
    const struct flag *flags[MAX_FLAGS];
    struct option options[MAX_FLAGS + 1];
    char letters[sizeof "+:" + (size_t)2 * MAX_FLAGS];
    int count;
};

static void add_flag(struct grammar *grammar, const struct flag *flag) {
    const int index = grammar->count++;
    grammar->flags[index] = flag;
    grammar->options[index] = (struct option){
        .name = flag->name,
        .has_arg = flag->value ? required_argument : no_argument,
        .val = flag->letter ? flag->letter : FIRST_LONG_CODE + index,
    };
    if (flag->letter) {
        char *end = strchr(grammar->letters, '\0');
        end[0] = flag->letter;
        end[1] = flag->value ? ':' : '\0';
    }
}

static const struct flag *flag_of_code(const struct grammar *grammar, int code) {
    for (int i = 0; i < grammar->count; i++)
        if (grammar->options[i].val == code)
            return grammar->flags[i];
    return NULL;
}

static bool read_option(const struct grammar *grammar, int code, const char *word) {
    const struct flag *flag = flag_of_code(grammar, code);
    if (flag)
        return flag->read(flag, optarg);
    flag = flag_of_code(grammar, optopt);
    if (flag)
        return complain("--%s %s", flag->name, flag->value ? "needs a value" : "takes no value");
    return complain("unknown option %.*s", arguments_quotable(word), word);
}

static bool is_negative_number(const char *word) {
    return word[0] == '-' && isdigit((unsigned char)word[1]);
}

bool arguments_next(struct arguments *arguments, const struct flag *const *tables,
                    const char **operand) {
    /* "+" keeps the words in order, and ":" leaves the complaining to us. */
    struct grammar grammar = {.letters = "+:"};
    for (; *tables; tables++)
        for (const struct flag *flag = *tables; flag->name && grammar.count < MAX_FLAGS; flag++)
            add_flag(&grammar, flag);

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
            const int code = getopt_long(arguments->count, arguments->words, grammar.letters,
                                         grammar.options, NULL);
            if (!read_option(&grammar, code, word))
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
