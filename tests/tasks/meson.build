test_programs += [
  'tasks/closing',
  'tasks/combination',
  'tasks/deadlock',
  'tasks/deadlock_probe',
  'tasks/handler',
  'tasks/libevent',
  'tasks/subscriber',
  'tasks/task',
]
