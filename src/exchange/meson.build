library_sources += files(
  'exchange.c',
  'inquiry.c',
  'queue.c',
  'topology.c',
)
