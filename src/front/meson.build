engine_sources += files(
  'cli/print.c',
  'cli/load_config.c',
  'config.c',
  'install.c',
  'requirements.c',
  'wheels.c',
)
