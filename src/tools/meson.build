engine_sources += files(
  'child.c',
  'command.c',
  'invocation.c',
  'tool.c',
)
