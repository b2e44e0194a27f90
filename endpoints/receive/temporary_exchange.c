/* A fanout exchange that leads to one queue. No state. */
#include "endpoints/receive/temporary_exchange.h"

#include "core/container.h"
#include "exchange/names.h"
#include "exchange/sync_command.h"

enum { RANDOM_DIGITS = 16 };

bool temporary_exchange_declare(char name[NAME_SIZE], warren_node *node, const char *queue,
                                warren_error *error) {
    char digits[RANDOM_DIGITS + 1];
    text_random_hex(digits, sizeof digits);
    struct command commands[] = {
        {.kind = COMMAND_DECLARE_EXCHANGE, .exchange_type = EXCHANGE_FANOUT, .auto_delete = true},
        {.kind = COMMAND_BIND},
    };
    name[0] = '\0';
    if (!name_format(commands[0].exchange, "exchange name", error, NAME_OF_REPLAY_EXCHANGE,
                     node->settings.space, digits))
        return false;
    memcpy(commands[1].exchange, commands[0].exchange, NAME_SIZE);
    text_format(commands[1].queue, NAME_SIZE, "%s", queue);
    if (!sync_command_run(node, &commands[0], 1, NULL, error))
        return false;
    if (!sync_command_run(node, &commands[1], 1, NULL, error)) {
        temporary_exchange_delete(commands[0].exchange, node);
        return false;
    }
    memcpy(name, commands[0].exchange, NAME_SIZE);
    return true;
}

void temporary_exchange_delete(const char *name, warren_node *node) {
    struct command command = {.kind = COMMAND_DELETE_EXCHANGE};
    text_format(command.exchange, NAME_SIZE, "%s", name);
    if (*name)
        sync_command_run(node, &command, 1, NULL, NULL);
}
