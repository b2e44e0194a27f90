python_tests += ['examples/activity_broker', 'examples/examples']
