library_sources += files(
  'check_connection.c',
  'check_messages.c',
  'check_permissions.c',
  'check_queues.c',
  'diagnosis.c',
  'probe_channel.c',
)
