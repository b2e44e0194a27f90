test_programs += [
  'topology/binding',
  'topology/consumer',
  'topology/declaration',
  'topology/restart',
  'topology/restoring',
]
