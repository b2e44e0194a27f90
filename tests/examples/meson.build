python_tests += ['examples/examples']
