test_programs += [
  'receive/batch',
  'receive/byte_limit',
  'receive/channel_limit',
  'receive/crash_check',
  'receive/late',
  'receive/lost_channel',
  'receive/pipeline',
  'receive/rate_limit',
  'receive/recall',
]
