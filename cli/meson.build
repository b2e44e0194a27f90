cli_sources = files(
  'arguments.c',
  'benchmark.c',
  'body.c',
  'child.c',
  'commands/bench_rpc.c',
  'commands/call.c',
  'commands/serve.c',
  'connection.c',
  'flag.c',
  'listening.c',
  'main.c',
  'output.c',
  'report.c',
)
subdir('dead')
subdir('watch')

warren_command = executable(
  'warren',
  cli_sources,
  dependencies: [warren, dependency('libcrypto'), compiler.find_library('unistring')],
  install: true,
)
