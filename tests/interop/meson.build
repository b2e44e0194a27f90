python_tests += [
  'interop/pika_client',
  'interop/pika_events',
  'interop/pika_service',
  'interop/pika_topics',
]
