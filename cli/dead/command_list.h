/* The commands that work on dead letters. Whoever includes this defines COMMAND. */
COMMAND(dead_list_command)
COMMAND(dead_replay_command)
COMMAND(dead_purge_command)
