python_tests += ['docs/every_function', 'docs/joining', 'docs/manual', 'docs/operations']
test_helpers += executable('reports', 'reports.c', dependencies: warren)
