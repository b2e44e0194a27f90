library_sources += files(
  'copy.c',
  'dead_letters.c',
  'digest.c',
  'probation.c',
  'repeats.c',
  'setback.c',
  'sweep.c',
)
