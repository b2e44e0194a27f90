/* The commands that look at running services. Whoever includes this defines COMMAND. */
COMMAND(services_command)
COMMAND(describe_service_command)
COMMAND(top_command)
