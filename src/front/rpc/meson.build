engine_sources += files(
  'client_tools.c',
  'message.c',
  'request.c',
  'rpc.c',
)
