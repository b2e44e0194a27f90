library_sources += files(
  'exchange.c',
  'inquiry.c',
  'queue.c',
  'queue_actions.c',
  'route.c',
  'topology.c',
)
