test_programs += [
  'pubsub/event',
  'pubsub/event_matching',
  'pubsub/exchange',
  'pubsub/publisher',
  'pubsub/pull',
  'pubsub/stream',
  'pubsub/subscriber',
  'pubsub/topic',
]
