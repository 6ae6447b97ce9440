engine_sources += files(
  'client.c',
  'link.c',
  'server.c',
  'stream.c',
  'tunnel.c',
)
