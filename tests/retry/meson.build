test_programs += [
  'retry/attempts',
  'retry/dead_letters',
  'retry/dedup',
  'retry/requests',
  'retry/failures',
]
python_tests += ['retry/command', 'retry/crashes']
test_helpers += executable('fragile', 'fragile.c', dependencies: warren)
