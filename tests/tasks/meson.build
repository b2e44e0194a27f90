test_programs += [
  'tasks/closing',
  'tasks/combination',
  'tasks/cycle',
  'tasks/handler',
  'tasks/libevent',
  'tasks/task',
]
