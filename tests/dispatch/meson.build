test_programs += [
  'dispatch/borrowed_loop',
  'dispatch/mailbox',
  'dispatch/ordered_listener',
  'dispatch/ordering',
  'dispatch/adaptive_prefetch',
  'dispatch/process',
  'dispatch/range_set',
  'dispatch/sequencer',
  'dispatch/workers',
]
