# What is installed beside the library and the generator.
prefix = get_option('prefix')
installed_paths = {
  'BINARY': prefix / get_option('bindir'),
  'INCLUDE': prefix / get_option('includedir'),
  'LIBRARY': prefix / get_option('libdir'),
  'PLUGIN': prefix / get_option('bindir') / 'protoc-gen-warren',
  'PYTHON': generator_python.full_path(),
}
configure_file(
  configuration: installed_paths,
  format: 'cmake@',
  input: 'warren_protoc.py',
  install_dir: get_option('bindir'),
  output: 'warren-protoc',
)
configure_file(
  configuration: installed_paths,
  format: 'cmake@',
  input: 'warren-protobuf-config.cmake',
  install_dir: get_option('libdir') / 'cmake/warren-protobuf',
  output: '@PLAINNAME@',
)
install_subdir('../include/warren', install_dir: get_option('includedir'))
import('pkgconfig').generate(
  shared_warren_protobuf,
  description: 'Typed Warren services from .proto files',
  libraries_private: protobuf_private_dependencies,
  requires: [shared_warren, protobuf_c],
)
