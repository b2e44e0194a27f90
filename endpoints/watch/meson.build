library_sources += files(
  'counts.c',
  'directory.c',
  'health.c',
  'meter.c',
  'prometheus.c',
  'report.c',
  'snapshot.c',
  'span.c',
  'watch.c',
)
