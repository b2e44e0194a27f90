test_programs += ['retry/attempts', 'retry/dead_letters', 'retry/repeats', 'retry/setbacks']
python_tests += ['retry/command', 'retry/crashes']
test_helpers += executable('fragile', 'fragile.c', dependencies: warren)
