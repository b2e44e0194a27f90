hello = executable('hello', 'hello.c', dependencies: warren)

executable('pubsub', 'pubsub.c', dependencies: warren)

subdir('shop')
