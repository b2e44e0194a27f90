cli_sources += files('dead.c')
