library_sources += files(
  'canvass.c',
  'counts.c',
  'directory.c',
  'discovery.c',
  'health.c',
  'meter.c',
  'monitor.c',
  'prometheus.c',
  'report.c',
  'snapshot.c',
  'span.c',
  'watch.c',
)
