test_programs += [
  'calls/all',
  'calls/cancel',
  'calls/retry',
  'calls/stream',
  'calls/stream_fault',
  'calls/control_bus',
]
python_tests += ['calls/pika']
test_helpers += executable('counter', 'counter.c', dependencies: warren)
