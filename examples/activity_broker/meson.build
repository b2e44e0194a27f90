activity_broker = executable(
  'activity-broker',
  'activity.c',
  'audience.c',
  'main.c',
  'pipeline.c',
  'port.c',
  'settings.c',
  'sources.c',
  'users.c',
  dependencies: [libevent, warren],
)
