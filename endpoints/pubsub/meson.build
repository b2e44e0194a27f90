library_sources += files(
  'event_key.c',
  'event_publisher.c',
  'event_subscriber.c',
  'pending_confirms.c',
  'publication.c',
  'publisher.c',
  'stage_pull.c',
  'stage_subscriber.c',
  'stream_publisher.c',
  'stream_subscriber.c',
  'subscriber.c',
  'subscriber_delivery.c',
)
