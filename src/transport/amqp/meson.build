library_sources += files(
  'amqp_transport.c',
  'connection.c',
  'content.c',
  'dialer.c',
  'frame.c',
  'handshake.c',
  'link.c',
  'lookup.c',
  'output.c',
  'requests.c',
  'table.c',
  'wire_channel.c',
)
