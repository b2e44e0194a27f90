# warren-protobuf and its generator. They use Warren's public API only.
wanted = get_option('protobuf')
protobuf_c = dependency('libprotobuf-c', version: '>=1.4', required: wanted)
protoc = find_program('protoc', required: wanted)
# The system's Python comes first because it is the one that has Debian's packages.
generator_python = find_program('/usr/bin/python3', 'python3', required: wanted)
has_protobuf = protobuf_c.found() and protoc.found() and generator_python.found()
has_protobuf = has_protobuf and find_program('protoc-gen-c', required: wanted).found()
has_protobuf = has_protobuf and wanted.require(
  run_command(generator_python, '-c', 'import google.protobuf', check: false).returncode() == 0,
  error_message: 'the generator needs python3-protobuf',
).allowed()
# protoc looks for the well-known types beside itself, and Debian has them in libprotobuf-dev.
protobuf_include_folder = meson.current_source_dir() / 'include'
has_protobuf = has_protobuf and wanted.require(
  run_command(protoc, '-o/dev/null', '-I', protobuf_include_folder, 'warren/limits.proto', check: false).returncode() == 0,
  error_message: 'protoc does not find the well-known types, which libprotobuf-dev has',
).allowed()
summary('warren-protobuf', has_protobuf, bool_yn: true)
if not has_protobuf
  subdir_done()
endif

protobuf_includes = include_directories('include')
protobuf_private_dependencies = [
  dependency('libcrypto'),
  compiler.find_library('m'),
  compiler.find_library('unistring'),
]
protobuf_dependencies = [jansson, threads, protobuf_c, protobuf_private_dependencies]
protobuf_internals = static_library(
  'warren-protobuf-internals',
  'src/arena.c',
  'src/binary_read.c',
  'src/binary_write.c',
  'src/body.c',
  'src/build.c',
  'src/call.c',
  'src/call_stream.c',
  'src/field.c',
  'src/json_any.c',
  'src/json_field_mask.c',
  'src/json_read.c',
  'src/json_scalar.c',
  'src/json_time.c',
  'src/json_write.c',
  'src/limits_check.c',
  'src/prepare.c',
  'src/pubsub.c',
  'src/registry.c',
  'src/report.c',
  'src/server.c',
  'src/walk.c',
  dependencies: protobuf_dependencies,
  gnu_symbol_visibility: 'hidden',
  implicit_include_directories: false,
  include_directories: [public_includes, protobuf_includes],
  pic: true,
)

shared_warren_protobuf = shared_library(
  'warren-protobuf',
  dependencies: protobuf_dependencies,
  kwargs: extra_shared_library,
  link_whole: protobuf_internals,
  link_with: shared_warren,
)
static_warren_protobuf = static_library(
  'warren-protobuf',
  custom_target(
    command: hide_command,
    input: custom_target(command: join_command, input: protobuf_internals, output: 'joined.o'),
    output: 'warren-protobuf.o',
  ),
  dependencies: protobuf_dependencies,
  install: not meson.is_subproject(),
  pic: true,
)

plugin_build = {
  'command': [
    generator_python,
    files('packaging/bundle.py'),
    '@OUTPUT@',
    protoc,
    protobuf_include_folder,
    protobuf_c.get_variable('includedir'),
    '@INPUT@',
  ],
  'input': files(
    'generator/__main__.py',
    'generator/c_names.py',
    'generator/c_text.py',
    'generator/clashes.py',
    'generator/functions.py',
    'generator/limits.py',
    'generator/model.py',
    'generator/output.py',
    'generator/schemas.py',
    'generator/structs.py',
    'generator/tables.py',
  ),
  'output': 'protoc-gen-warren',
}
warren_protoc = configure_file(
  format: 'cmake@',
  configuration: {
    'INCLUDE': protobuf_include_folder,
    'PLUGIN': meson.current_build_dir() / plugin_build['output'],
    'PYTHON': generator_python.full_path(),
  },
  input: 'packaging/warren_protoc.py',
  output: 'warren-protoc',
)

warren_protobuf = declare_dependency(
  dependencies: [warren, protobuf_c],
  include_directories: protobuf_includes,
  link_with: get_option('default_library') == 'static' ? static_warren_protobuf : shared_warren_protobuf,
)
meson.override_dependency('warren-protobuf', warren_protobuf)

if meson.is_subproject()
  # Made at once, since the parent's rules cannot depend on a program that a script runs.
  configure_file(kwargs: plugin_build)
  meson.override_find_program('warren-protoc', warren_protoc)
  subdir_done()
endif

protoc_plugin = custom_target(
  kwargs: plugin_build,
  depend_files: 'include/warren/limits.proto',
  install: true,
  install_dir: get_option('bindir'),
)
# For Warren's own .proto files, as in custom_target(input: 'shop.proto', kwargs: typed_code).
typed_code = {
  'command': [warren_protoc, '@INPUT@', '@OUTDIR@', '--dependency_out=@DEPFILE@'],
  'depends': protoc_plugin,
  'depfile': '@BASENAME@.d',
  'output': ['@BASENAME@.warren.c', '@BASENAME@.warren.h'],
}

subdir('packaging')
