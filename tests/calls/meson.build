test_programs += [
  'calls/all',
  'calls/cancel',
  'calls/retry',
  'calls/stream',
  'calls/stream_fault',
  'calls/control_bus',
  'calls/duplicate_reply',
  'calls/dialect',
  'calls/dialect_exchange',
  'calls/plain',
  'calls/routing',
  'calls/versions',
]
python_tests += ['calls/pika']
test_helpers += executable('counter', 'counter.c', dependencies: warren)

# These objects take the place of the library's own, and count the basic blocks that they run.
counted_cancel_path = static_library(
  'counted-cancel-path',
  '../../endpoints/control/control_bus.c',
  '../../endpoints/rpc/client/call.c',
  '../../endpoints/rpc/client/call_cancel.c',
  '../../endpoints/rpc/server/cancellation.c',
  '../../endpoints/rpc/server/reply.c',
  '../../endpoints/rpc/server/reply_message.c',
  '../../endpoints/rpc/server/server_control.c',
  c_args: '-fsanitize-coverage=trace-pc',
  dependencies: library_dependencies,
  include_directories: private_includes,
)
test(
  'calls-cancel_cost',
  executable(
    'calls-cancel_cost',
    'cancel_cost_test.c',
    dependencies: test_dependencies,
    include_directories: test_includes,
    link_whole: counted_cancel_path,
    link_with: [test_support, internals],
  ),
  suite: 'calls',
  timeout: 300,
)
