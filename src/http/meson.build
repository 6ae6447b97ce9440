engine_sources += files(
  'client.c',
  'curl_loop.c',
  'server.c',
  'sse.c',
  'stream.c',
  'tunnel.c',
)
