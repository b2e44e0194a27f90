test_programs += ['scripts/broker']
python_tests += ['scripts/checks', 'scripts/removal']
