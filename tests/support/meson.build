test_support = static_library(
  'test-support',
  'broker.c',
  'harness.c',
  'loopback.c',
  'proxy.c',
  'rig.c',
  'runner.c',
  'tally.c',
  c_args: '-DBROKER_SCRIPT="@0@"'.format(meson.project_source_root() / 'scripts/broker'),
  dependencies: test_dependencies,
  include_directories: test_includes,
)
