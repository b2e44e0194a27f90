baseline_sources = files('baseline.c', 'figures.c')
bare = executable('bare', 'bare.c', baseline_sources, dependencies: dependency('librabbitmq'))
activity_bench = executable('activity', 'activity.c', dependencies: threads)
persistent_bench = executable('persistent', 'persistent.c', dependencies: warren)
# Only scripts/bench needs it, and installs it.
zeromq = executable(
  'zeromq',
  'zeromq.c',
  baseline_sources,
  dependencies: [dependency('libzmq', required: get_option('zeromq'), disabler: true), threads],
)
