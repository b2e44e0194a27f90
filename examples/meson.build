hello = executable('hello', 'hello.c', dependencies: warren)

executable('pubsub', 'pubsub.c', dependencies: warren)
executable('events', 'events.c', dependencies: warren)
executable('stream', 'stream.c', dependencies: warren)
tasks = executable('tasks', 'tasks.c', dependencies: warren)

subdir('activity_broker')
subdir('shop')
