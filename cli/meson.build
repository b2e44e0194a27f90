cli_sources = files(
  'arguments.c',
  'benchmark.c',
  'benchmark_body.c',
  'body.c',
  'child.c',
  'commands/bench_pubsub.c',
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
    compiler.find_library('m'),
    compiler.find_library('unistring'),
  ],
  install: true,
  install_rpath: get_option('prefix') == '/usr' ? '' : get_option('prefix') / get_option('libdir'),
)
install_data(
  'completion.bash',
  install_dir: get_option('datadir') / 'bash-completion/completions',
  rename: 'warren',
)

if meson.can_run_host_binaries() and get_option('b_sanitize') == 'none'
  custom_target(
    capture: true,
    command: [find_program('python3'), files('man_page.py'), '@INPUT@'],
    input: warren_command,
    install: true,
    install_dir: get_option('mandir') / 'man1',
    output: 'warren.1',
  )
endif
