/* Reads the command line against tables of flags, and prints those tables as help. Main thread. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "flag.h"

struct arguments {
    int count;
    char **words;
    bool past_options; /* `--` was seen. */
};

/* Reads options from `tables`, which ends with NULL, up to the next operand. That is NULL at the
 * end of the line. If it returns false, it has said why. */
bool arguments_next(struct arguments *arguments, const struct flag *const *tables,
                    const char **operand);

/* How much of a misplaced word is safe to repeat: what follows may be a URL's password. */
int arguments_quotable(const char *word);

void arguments_describe(const struct flag *flags);

#endif
