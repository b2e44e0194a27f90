library_sources += files(
  'address.c',
  'address_query.c',
  'blocking_call.c',
  'broker_version.c',
  'command.c',
  'credential_source.c',
  'jwt.c',
  'login_file.c',
  'tls.c',
  'tls_stream.c',
  'token_source.c',
  'transport.c',
)
subdir('amqp')
subdir('memory')
