test_programs += [
  'faults/alarm',
  'faults/broker_loss',
  'faults/chaos',
  'faults/pressure',
  'faults/recovery',
  'faults/state',
  'faults/stop',
]
