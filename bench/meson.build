bare = executable('bare', 'bare.c', 'figures.c', dependencies: dependency('librabbitmq'))
activity_bench = executable('activity', 'activity.c', dependencies: threads)
persistent_bench = executable('persistent', 'persistent.c', dependencies: warren)
# Only scripts/bench needs it, and installs it.
zeromq = executable(
  'zeromq',
  'figures.c',
  'zeromq.c',
  dependencies: [dependency('libzmq', required: get_option('zeromq'), disabler: true), threads],
)
