library_sources += files(
  'canonical.c',
  'interceptors.c',
  'key_file.c',
  'keyring.c',
  'roles.c',
  'same_message.c',
  'signed_timestamps.c',
  'signing.c',
)
