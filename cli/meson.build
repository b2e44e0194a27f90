cli_sources = files(
  'arguments.c',
  'benchmark.c',
  'body.c',
  'child.c',
  'commands/bench_rpc.c',
  'commands/call.c',
  'commands/emit.c',
  'commands/events.c',
  'commands/pub.c',
  'commands/queue.c',
  'commands/serve.c',
  'commands/shell.c',
  'commands/stream_read.c',
  'commands/stream_retain.c',
  'commands/stream_send.c',
  'commands/sub.c',
  'connection.c',
  'flag.c',
  'lines.c',
  'listening.c',
  'main.c',
  'output.c',
  'receiving.c',
  'report.c',
  'sending.c',
  'shell/console.c',
  'shell/editor.c',
  'stream_flags.c',
)
subdir('dead')
subdir('watch')

warren_command = executable(
  'warren',
  cli_sources,
  dependencies: [
    warren,
    dependency('libcrypto'),
    dependency('libedit'),
    compiler.find_library('unistring'),
  ],
  install: true,
)
