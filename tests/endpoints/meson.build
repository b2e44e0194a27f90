test_programs += [
  'endpoints/call',
  'endpoints/close',
  'endpoints/limit',
  'endpoints/load',
  'endpoints/overlap',
  'endpoints/rules',
]
