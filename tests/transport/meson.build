test_programs += [
  'transport/address',
  'transport/amqp_broker',
  'transport/amqp_peer',
  'transport/dialer',
  'transport/tls',
]
test_programs += [
  'transport/conformance',
  'transport/conformance_consuming',
  'transport/conformance_limits',
  'transport/conformance_topology',
  'transport/memory',
]
