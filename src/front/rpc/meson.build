engine_sources += files(
  'caller.c',
  'message.c',
  'peer.c',
  'remote_agent.c',
  'remote_file.c',
  'remote_guard.c',
  'remote_pool.c',
  'remote_run.c',
  'remote_sandbox.c',
  'request.c',
  'rpc.c',
)
