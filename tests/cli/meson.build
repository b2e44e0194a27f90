python_tests += [
  'cli/backlog',
  'cli/bench',
  'cli/call',
  'cli/events',
  'cli/pubsub',
  'cli/serve',
  'cli/shell',
  'cli/stream',
  'cli/usage',
]
