library_sources += files('canonical.c', 'key_file.c', 'keyring.c', 'roles.c', 'signing.c')
