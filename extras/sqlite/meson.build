# warren-sqlite: the driver that lets libwarren-database use a connection to SQLite.
if not has_sqlite
  subdir_done()
endif

sqlite_includes = include_directories('include')
sqlite_internals = static_library(
  'warren-sqlite-internals',
  database_errors,
  'src/connection.c',
  'src/relay_connection.c',
  'src/sqlite.c',
  dependencies: [jansson, sqlite, threads],
  gnu_symbol_visibility: 'hidden',
  implicit_include_directories: false,
  include_directories: [database_private_includes, sqlite_includes],
  pic: true,
)

shared_warren_sqlite = shared_library(
  'warren-sqlite',
  dependencies: [sqlite, threads],
  kwargs: extra_shared_library,
  link_whole: sqlite_internals,
  link_with: [shared_warren_database, shared_warren],
)
static_warren_sqlite = static_library(
  'warren-sqlite',
  custom_target(
    command: hide_command,
    input: custom_target(command: join_command, input: sqlite_internals, output: 'joined.o'),
    output: 'warren-sqlite.o',
  ),
  dependencies: [sqlite, threads],
  install: not meson.is_subproject(),
  pic: true,
)
warren_sqlite = declare_dependency(
  dependencies: [warren_database, sqlite],
  include_directories: sqlite_includes,
  link_with: get_option('default_library') == 'static' ? static_warren_sqlite : shared_warren_sqlite,
)
meson.override_dependency('warren-sqlite', warren_sqlite)

if not meson.is_subproject()
  install_subdir('include/warren', install_dir: get_option('includedir'))
  import('pkgconfig').generate(
    shared_warren_sqlite,
    description: 'An outbox, an inbox, schedules and workflows for Warren, in SQLite',
    requires: [shared_warren_database, sqlite],
  )
endif
