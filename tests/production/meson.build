# Brokers as production runs them: with policies, limits, plugins and credentials that change.
python_tests += ['production/shared_broker']
test_programs += ['production/refusal']
test_programs += ['production/policies']
test_programs += ['production/credentials']
test_programs += ['production/dead_letters']
python_tests += ['production/timestamps']
test_programs += ['production/large_body']
