python_tests += [
  'compat/crash_marks',
  'compat/delays',
  'compat/programs',
  'compat/queues',
  'compat/services',
]
test_helpers += executable('peer', 'peer.c', dependencies: warren)
