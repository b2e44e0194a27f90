/* Hands `warren outbox` over to warren-outbox, the same program with the database drivers. Loading
 * libpq would double the start-up time of every other command. Main thread. */
#include "arguments.h"
#include "outbox_database.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

static const char program_name[] = "warren-outbox";

enum exit_status outbox_database_run(const char *address, bool may_create, outbox_action *action) {
    char path[PATH_MAX + sizeof program_name] = "";
    if (readlink("/proc/self/exe", path, PATH_MAX) < 0) {
        complain("cannot find %s: /proc/self/exe: %s", program_name, strerror(errno));
        return EXIT_USAGE;
    }
    memcpy(strrchr(path, '/') + 1, program_name, sizeof program_name);
    execv(path, arguments_of_program);
    complain("cannot run %s: %s", path, strerror(errno));
    return EXIT_USAGE;
}
