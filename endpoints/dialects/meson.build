library_sources += files(
  'failure.c',
  'warren.c',
)
