library_sources += files(
  'backoff.c',
  'channel.c',
  'channel_state.c',
  'connection.c',
  'consumer.c',
  'node.c',
  'outbox.c',
  'pool.c',
  'recipe.c',
  'script.c',
  'settings.c',
)
