/* The inbox: the ids that transactional handlers have handled, with their replies. */
#ifndef DATABASE_INBOX_H
#define DATABASE_INBOX_H

#include "schema.h"

#include <warren/extension.h>

extern const struct table inbox_table;

/* Their state is the database. */
extern const warren_transaction_hooks inbox_hooks;

#endif
