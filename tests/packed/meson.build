test_programs += [
  'packed/calls',
  'packed/malformed',
  'packed/model',
  'packed/pack_size',
  'packed/sending',
  'packed/settling',
  'packed/share',
  'packed/stream',
]
python_tests += ['packed/format']

# These run a second time, as packed-FOLDER-NAME, with `packed` set on every client and publisher.
packed_programs = [
  'calls/all',
  'calls/cancel',
  'calls/retry',
  'calls/stream',
  'calls/stream_fault',
  'calls/control_bus',
  'dispatch/ordered_listener',
  'dispatch/workers',
  'endpoints/call',
  'endpoints/close',
  'endpoints/limit',
  'endpoints/load',
  'endpoints/overlap',
  'faults/pressure',
  'faults/recovery',
  'faults/state',
  'faults/stop',
  'pubsub/event',
  'pubsub/exchange',
  'pubsub/publisher',
  'pubsub/pull',
  'pubsub/stream',
  'pubsub/subscriber',
  'pubsub/topic',
  'retry/attempts',
  'retry/dead_letters',
  'retry/dedup',
  'retry/requests',
  'retry/failures',
  'security/kinds',
  'security/roles',
  'security/signing',
  'tasks/closing',
  'tasks/deadlock',
  'tasks/handler',
]
# So do these, which start brokers of their own, but only with WARREN_TEST_LONG.
long_packed_programs = ['faults/alarm', 'faults/broker_loss', 'faults/chaos']

wrapped = []
foreach function : [
  '_tcase_add_test',
  'warren_event_publisher_open',
  'warren_publisher_open',
  'warren_rpc_client_open',
  'warren_stream_publisher_open',
]
  wrapped += '-Wl,--wrap=' + function
endforeach
forced_packing = declare_dependency(
  link_args: wrapped,
  link_whole: static_library(
    'forced-packing',
    'forced.c',
    dependencies: test_dependencies,
    include_directories: test_includes,
  ),
)
