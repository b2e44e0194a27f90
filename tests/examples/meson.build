python_tests += ['examples/activity_broker', 'examples/examples']
test_helpers += pattern_examples
