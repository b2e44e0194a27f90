# Brokers as production runs them: with policies, limits, plugins and credentials that change.
python_tests += ['production/shared_broker']
test_programs += ['production/refusal']
test_programs += ['production/policies']
test_programs += ['production/credentials']
test_programs += ['production/dead_letters']
python_tests += ['production/timestamps']
test_programs += ['production/large_body']
test_programs += ['production/diagnose']
python_tests += ['production/doctor']
test_programs += ['production/consumer_timeout', 'production/long_job']
python_tests += ['production/refused_reply']
test_programs += ['production/limits', 'production/restoring']
test_programs += ['production/lost_outcome']
python_tests += ['production/commands']
test_programs += [
  'production/delivery_limit',
  'production/delivery_limit_failure',
  'production/delivery_limit_order',
]
test_programs += ['production/read_only']
