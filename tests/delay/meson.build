test_programs += [
  'delay/broker',
  'delay/failure',
  'delay/postponement',
  'delay/publish',
  'delay/restart',
]
