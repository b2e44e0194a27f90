library_sources += files(
  'binding.c',
  'exchange.c',
  'queue.c',
  'queue_actions.c',
  'queue_options.c',
  'route.c',
  'sync_command.c',
  'topology.c',
)
