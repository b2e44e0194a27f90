test_support = static_library(
  'test-support',
  'harness.c',
  'runner.c',
  'tally.c',
  dependencies: test_dependencies,
  include_directories: test_includes,
)
