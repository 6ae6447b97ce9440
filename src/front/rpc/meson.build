engine_sources += files(
  'message.c',
  'peer.c',
  'remote_file.c',
  'remote_run.c',
  'remote_sandbox.c',
  'request.c',
  'rpc.c',
)
