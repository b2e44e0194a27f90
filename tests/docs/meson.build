python_tests += ['docs/manual']
test_helpers += executable('reports', 'reports.c', dependencies: warren)
