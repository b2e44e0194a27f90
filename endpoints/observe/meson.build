library_sources += files(
  'directory.c',
  'health.c',
  'histogram.c',
  'http_limits.c',
  'meter.c',
  'monitor.c',
  'pages.c',
  'prometheus.c',
  'report.c',
  'snapshot.c',
  'span.c',
  'telemetry.c',
)
