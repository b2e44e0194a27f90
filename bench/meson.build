bare = executable('bare', 'bare.c', dependencies: dependency('librabbitmq'))
activity_bench = executable('activity', 'activity.c', dependencies: threads)
