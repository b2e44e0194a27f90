library_sources += files(
  'completion.c',
  'outgoing.c',
  'publish_window.c',
  'reply_queue.c',
  'sender.c',
)
