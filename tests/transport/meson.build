test_programs += [
  'transport/address',
  'transport/amqp_broker',
  'transport/amqp_peer',
  'transport/dialer',
  'transport/tls',
]
