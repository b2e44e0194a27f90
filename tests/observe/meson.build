test_programs += ['observe/discovery', 'observe/metrics', 'observe/monitor', 'observe/trace']
python_tests += ['observe/command', 'observe/outside', 'observe/top']
test_helpers += executable('chain', 'chain.c', dependencies: warren)
