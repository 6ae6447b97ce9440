engine_sources += files(
  'command.c',
  'invocation.c',
  'python_names.c',
  'python_types.c',
  'stubs.c',
  'subprocess.c',
  'tool.c',
)
