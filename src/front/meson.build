engine_sources += files(
  'config.c',
  'signals.c',
)
