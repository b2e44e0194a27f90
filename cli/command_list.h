/* Every command, in the order of the help. Whoever includes this defines COMMAND. */
COMMAND(call_command)
COMMAND(serve_command)
COMMAND(bench_rpc_command)
