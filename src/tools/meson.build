engine_sources += files(
  'command.c',
  'invocation.c',
  'python_names.c',
  'python_types.c',
  'search.c',
  'stubs.c',
  'subprocess.c',
  'tool.c',
)
