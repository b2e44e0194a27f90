library_sources += files(
  'celery.c',
  'failure.c',
  'kombu.c',
  'nameko.c',
  'nest.c',
  'plain.c',
  'translation.c',
  'warren.c',
)
