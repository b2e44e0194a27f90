# The two libraries, and what is installed with them.
version_script = meson.current_source_dir() / 'warren.map'
shared_warren = shared_library(
  'warren',
  dependencies: library_dependencies,
  install: not meson.is_subproject() or get_option('default_library') != 'static',
  link_args: '-Wl,--version-script=' + version_script,
  link_depends: version_script,
  link_whole: internals,
  version: meson.project_version(),
)

# An archive cannot hide a name that two of its objects share, so they are joined into one first.
join_arguments = ['-r', '-nostdlib']
if get_option('b_lto')
  join_arguments += ['-flto'] + compiler.get_supported_link_arguments('-flinker-output=nolto-rel')
endif
joined = custom_target(
  command: [compiler.cmd_array(), join_arguments, '-o', '@OUTPUT@', '-Wl,--whole-archive', '@INPUT@'],
  input: internals,
  output: 'joined.o',
)
static_warren = static_library(
  'warren',
  custom_target(
    command: [find_program('objcopy'), '--localize-hidden', '@INPUT@', '@OUTPUT@'],
    input: joined,
    output: 'warren.o',
  ),
  dependencies: library_dependencies,
  install: not meson.is_subproject(),
  pic: true,
)

warren = declare_dependency(
  dependencies: [jansson, threads],
  include_directories: public_includes,
  link_with: get_option('default_library') == 'static' ? static_warren : shared_warren,
)
meson.override_dependency('warren', warren)

if not meson.is_subproject()
  install_subdir(meson.project_source_root() / 'include/warren', install_dir: get_option('includedir'))
  import('pkgconfig').generate(
    shared_warren,
    description: 'Services that talk over RabbitMQ',
    libraries_private: library_dependencies,
    requires: jansson,
  )
endif
