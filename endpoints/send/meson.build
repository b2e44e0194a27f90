library_sources += files(
  'publish_window.c',
  'reply_queue.c',
  'sender.c',
)
