test_programs += [
  'calls/all',
  'calls/cancel',
  'calls/retry',
  'calls/stream',
  'calls/stream_fault',
  'calls/switchboard',
]
python_tests += ['calls/pika']
test_helpers += executable('counter', 'counter.c', dependencies: warren)
