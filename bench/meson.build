bare = executable('bare', 'bare.c', dependencies: dependency('librabbitmq'))
