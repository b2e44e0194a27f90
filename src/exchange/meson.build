library_sources += files(
  'exchange.c',
  'queue.c',
  'queue_actions.c',
  'route.c',
  'sync_command.c',
  'topology.c',
)
