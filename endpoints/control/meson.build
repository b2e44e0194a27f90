library_sources += files(
  'control_bus.c',
)
