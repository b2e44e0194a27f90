library_sources += files(
  'counts.c',
  'health.c',
  'meter.c',
  'span.c',
  'watch.c',
)
