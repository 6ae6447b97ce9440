engine_sources += files(
  'client.c',
  'link.c',
  'stream.c',
)
