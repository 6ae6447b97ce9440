engine_sources += files(
  'cli/print.c',
  'cli/setup.c',
  'config.c',
  'install.c',
  'requirements.c',
  'signals.c',
  'wheels.c',
)
