library_sources += files('digest.c', 'probation.c', 'repeats.c', 'setback.c')
