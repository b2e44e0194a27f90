library_sources += files(
  'dead_letters.c',
  'delivery.c',
  'digest.c',
  'listener.c',
  'listener_queue.c',
  'message_copy.c',
  'queue_scan.c',
  'retry.c',
  'stage_dedup.c',
  'stage_ordering.c',
  'stage_poison.c',
  'stage_worker_pool.c',
)
