# warren-postgres: the driver that lets libwarren-database use a connection to PostgreSQL.
if not has_postgres
  subdir_done()
endif

postgres_includes = include_directories('include')
postgres_internals = static_library(
  'warren-postgres-internals',
  database_errors,
  'src/connection.c',
  'src/relay_connection.c',
  'src/postgres.c',
  dependencies: [jansson, libpq],
  gnu_symbol_visibility: 'hidden',
  implicit_include_directories: false,
  include_directories: [database_private_includes, postgres_includes],
  pic: true,
)

shared_warren_postgres = shared_library(
  'warren-postgres',
  dependencies: libpq,
  kwargs: extra_shared_library,
  link_whole: postgres_internals,
  link_with: [shared_warren_database, shared_warren],
)
static_warren_postgres = static_library(
  'warren-postgres',
  custom_target(
    command: hide_command,
    input: custom_target(command: join_command, input: postgres_internals, output: 'joined.o'),
    output: 'warren-postgres.o',
  ),
  dependencies: libpq,
  install: not meson.is_subproject(),
  pic: true,
)
warren_postgres = declare_dependency(
  dependencies: [warren_database, libpq],
  include_directories: postgres_includes,
  link_with: get_option('default_library') == 'static' ? static_warren_postgres : shared_warren_postgres,
)
meson.override_dependency('warren-postgres', warren_postgres)

if not meson.is_subproject()
  install_subdir('include/warren', install_dir: get_option('includedir'))
  import('pkgconfig').generate(
    shared_warren_postgres,
    description: 'An outbox, an inbox, schedules and workflows for Warren, in PostgreSQL',
    requires: [shared_warren_database, libpq],
  )
endif
