test_programs += ['scripts/broker']
python_tests += ['scripts/checks', 'scripts/reference', 'scripts/removal']
