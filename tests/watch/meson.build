test_programs += ['watch/discovery', 'watch/metrics', 'watch/monitor', 'watch/trace']
python_tests += ['watch/command', 'watch/outside', 'watch/top']
test_helpers += executable('chain', 'chain.c', dependencies: warren)
