engine_sources += files(
  'hub_process.c',
)
