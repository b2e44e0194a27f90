test_programs += [
  'dispatch/mailbox',
  'dispatch/ordered_listener',
  'dispatch/ordering',
  'dispatch/pace',
  'dispatch/process',
  'dispatch/sequencer',
  'dispatch/workers',
]
