test_programs += [
  'transport/address',
  'transport/amqp_broker',
  'transport/amqp_limits',
  'transport/amqp_peer',
  'transport/conformance',
  'transport/conformance_consuming',
  'transport/conformance_limits',
  'transport/conformance_topology',
  'transport/dialer',
  'transport/faults',
  'transport/memory',
  'transport/tls',
]
