# A project of its own, so that Warren's build needs neither C++ nor Go. scripts/bench builds it.
project(
  'warren-peers',
  'c',
  'cpp',
  default_options: [
    'buildtype=release',
    'c_std=c11',
    'cpp_std=c++17',
    'warning_level=2',
    'werror=true',
  ],
)
add_project_arguments('-D_GNU_SOURCE', '-Wconversion', '-Wshadow', language: 'c')

shared_module('count_allocations', '../count_allocations.c')

baseline_library = static_library('baseline', '../baseline.c', '../figures.c')
baseline = declare_dependency(include_directories: '..', link_with: baseline_library)

executable('nats', 'nats.c', dependencies: [baseline, dependency('libnats')])

order = custom_target(
  'order',
  input: '../../cli/benchmark_order.proto',
  output: ['@BASENAME@.pb.cc', '@BASENAME@.pb.h', '@BASENAME@.grpc.pb.cc', '@BASENAME@.grpc.pb.h'],
  command: [
    find_program('protoc'),
    '--plugin=protoc-gen-grpc=' + find_program('grpc_cpp_plugin').full_path(),
    '--proto_path=' + meson.current_source_dir() / '../../cli',
    '--cpp_out=@OUTDIR@',
    '--grpc_out=@OUTDIR@',
    '@PLAINNAME@',
  ],
)
executable(
  'grpc',
  'grpc.cc',
  order,
  cpp_args: '-DNDEBUG',
  dependencies: [baseline, dependency('grpc++'), dependency('protobuf')],
)

# Only on request, since scripts/lint may run without Go. Debian's Go libraries are in GOPATH.
# With no build id, Go links again each time, and so picks up a changed library.
custom_target(
  'amqp091',
  input: 'amqp091.go',
  output: 'amqp091',
  command: ['env', 'go', 'build', '-ldflags=-buildid=', '-o', '@OUTPUT@', '@INPUT@'],
  depends: baseline_library,
  env: {
    'CGO_LDFLAGS': baseline_library.full_path(),
    'GO111MODULE': 'off',
    'GOPATH': '/usr/share/gocode',
  },
)
