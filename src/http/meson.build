engine_sources += files(
  'client.c',
)
