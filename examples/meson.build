hello = executable('hello', 'hello.c', dependencies: warren)

pattern_examples = [
  executable('pubsub', 'pubsub.c', dependencies: warren),
  executable('events', 'events.c', dependencies: warren),
  executable('stream', 'stream.c', dependencies: warren),
  executable('ordered', 'ordered.c', dependencies: warren),
  executable('mailbox', 'mailbox.c', dependencies: warren),
]
tasks = executable('tasks', 'tasks.c', dependencies: warren)

if has_protobuf
  typed_stock = executable(
    'typed_stock',
    'typed/stock.c',
    generate_typed.process('typed/shop.proto'),
    dependencies: warren_protobuf,
  )
endif

subdir('activity_broker')
subdir('shop')
subdir('tutorials')
