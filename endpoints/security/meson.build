library_sources += files(
  'canonical.c',
  'interceptors.c',
  'key_file.c',
  'keyring.c',
  'roles.c',
  'signing.c',
)
