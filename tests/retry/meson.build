test_programs += [
  'retry/attempts',
  'retry/dead_letters',
  'retry/repeats',
  'retry/requests',
  'retry/setbacks',
]
python_tests += ['retry/command', 'retry/crashes']
test_helpers += executable('fragile', 'fragile.c', dependencies: warren)
