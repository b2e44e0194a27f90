python_tests += ['docs/every_function', 'docs/manual']
test_helpers += executable('reports', 'reports.c', dependencies: warren)
