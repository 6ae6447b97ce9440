engine_sources += files(
  'child.c',
  'command.c',
  'hints.c',
  'invocation.c',
  'spelling.c',
  'stubs.c',
  'tool.c',
)
