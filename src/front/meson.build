engine_sources += files(
  'cli/load_config.c',
  'cli/print.c',
)
