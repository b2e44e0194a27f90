cli_sources += files(
  'board.c',
  'describe.c',
  'figures.c',
  'pen.c',
  'screen.c',
  'services.c',
  'terminal.c',
  'top.c',
  'view.c',
)
