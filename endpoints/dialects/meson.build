library_sources += files(
  'failure.c',
)
