test_programs += [
  'endpoints/call',
  'endpoints/close',
  'endpoints/limit',
  'endpoints/load',
  'endpoints/outcome_memory',
  'endpoints/overlap',
  'endpoints/rules',
]
test_programs += ['endpoints/extension', 'endpoints/fork', 'endpoints/timeout']
