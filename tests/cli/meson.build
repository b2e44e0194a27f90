python_tests += ['cli/bench', 'cli/call', 'cli/serve', 'cli/usage']
