library_sources += files(
  'exchange.c',
  'inquiry.c',
  'queue.c',
  'route.c',
  'topology.c',
)
