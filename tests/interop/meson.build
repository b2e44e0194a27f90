test_programs += ['interop/dialects']
test_helpers += executable('dialect_peer', 'dialect_peer.c', dependencies: warren)
python_tests += [
  'interop/celery',
  'interop/nameko',
  'interop/nest',
  'interop/pika_client',
  'interop/pika_events',
  'interop/pika_service',
  'interop/pika_topics',
  'interop/pika_topology',
  'interop/tutorials',
]
