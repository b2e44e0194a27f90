library_sources += files(
  'continuation.c',
  'control.c',
  'future.c',
  'notice.c',
  'process.c',
  'signals.c',
  'timer.c',
)
