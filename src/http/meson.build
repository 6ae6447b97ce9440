engine_sources += files(
  'client.c',
  'link.c',
  'retry.c',
  'server.c',
  'stream.c',
  'tunnel.c',
)
