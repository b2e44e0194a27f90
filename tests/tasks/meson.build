test_programs += [
  'tasks/closing',
  'tasks/combination',
  'tasks/deadlock',
  'tasks/handler',
  'tasks/libevent',
  'tasks/task',
]
