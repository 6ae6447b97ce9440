engine_sources += files(
  'config.c',
  'install.c',
  'requirements.c',
  'signals.c',
  'wheels.c',
)
