library_sources += files(
  'address.c',
  'address_query.c',
  'blocking_call.c',
  'broker_version.c',
  'login_file.c',
  'tls.c',
  'transport.c',
)
subdir('amqp')
subdir('memory')
