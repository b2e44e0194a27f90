test_helpers += persistent_bench

python_tests += [
  'cli/backlog',
  'cli/bench',
  'cli/call',
  'cli/dialects',
  'cli/events',
  'cli/messages',
  'cli/outbox',
  'cli/pubsub',
  'cli/serve',
  'cli/shell',
  'cli/stream',
  'cli/topology',
  'cli/usage',
]
