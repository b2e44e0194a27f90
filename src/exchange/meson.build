library_sources += files(
  'inquiry.c',
)
