/* Parses the command line with tables of flags, and prints those tables as help. Main thread. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "flag.h"

struct arguments {
    int count;
    char **words;
    bool past_options; /* `--` was seen. */
};

/* The whole command line, which ends with NULL. */
extern char **arguments_of_program;

/*
 * Reads options up to the next operand, and stores that in `*operand`, or NULL at the end. `tables`
 * ends with NULL. On bad usage it prints an error and returns false.
 */
bool arguments_next(struct arguments *arguments, const struct flag *const *tables,
                    const char **operand);

/*
 * Returns how many bytes of a bad argument an error may quote. What follows an "=" or a ":" may be
 * a URL's password.
 */
int arguments_quotable(const char *word);

void arguments_describe(const struct flag *flags);

#endif
