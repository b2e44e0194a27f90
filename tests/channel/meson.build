test_programs += [
  'channel/backoff',
  'channel/channel',
  'channel/declaration_attempt',
  'channel/node',
  'channel/pool',
  'channel/state',
]

# These objects take the place of the library's own, and count the basic blocks that they run.
counted_declaration_path = static_library(
  'counted-declaration-path',
  '../../src/channel/consumer.c',
  '../../src/channel/declaration_run.c',
  '../../src/channel/declarations.c',
  '../../src/channel/restorer.c',
  '../../src/exchange/topology.c',
  '../../src/transport/memory/exchange.c',
  '../../src/transport/memory/trie.c',
  c_args: '-fsanitize-coverage=trace-pc',
  dependencies: library_dependencies,
  include_directories: private_includes,
)
test(
  'channel-declarations_cost',
  executable(
    'channel-declarations_cost',
    'declarations_cost_test.c',
    dependencies: test_dependencies,
    include_directories: test_includes,
    link_whole: counted_declaration_path,
    link_with: [test_support, internals],
  ),
  suite: 'channel',
  timeout: 300,
)
