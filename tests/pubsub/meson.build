test_programs += [
  'pubsub/exchange',
  'pubsub/publisher',
  'pubsub/pull',
  'pubsub/subscriber',
  'pubsub/topic',
]
