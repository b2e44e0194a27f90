test_programs += [
  'faults/alarm',
  'faults/broker_loss',
  'faults/chaos',
  'faults/pressure',
  'faults/recovery',
  'faults/state',
  'faults/stop',
]

# Linked apart from the others, so that the library's allocations pass through scarcity.c.
allocators = ['aligned_alloc', 'malloc', 'calloc', 'realloc', 'reallocarray']
allocators += ['strdup', 'strndup', 'vasprintf']
test(
  'faults-allocation',
  executable(
    'faults-allocation',
    'allocation_test.c',
    'scarcity.c',
    dependencies: test_dependencies,
    include_directories: test_includes,
    link_args: '-Wl,--wrap=' + ',--wrap='.join(allocators),
    link_with: [test_support, internals],
  ),
  suite: 'faults',
  timeout: 300,
)
