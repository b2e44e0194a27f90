/* Every command, in the order of the help. Whoever includes this defines COMMAND. */
COMMAND(call_command)
COMMAND(serve_command)
#include "dead/command_list.h"
#include "watch/command_list.h"
COMMAND(bench_rpc_command)
