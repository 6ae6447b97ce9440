engine_sources += files(
  'blocks.c',
  'connection.c',
  'elicitation.c',
  'request.c',
  'stdio.c',
  'tool_call.c',
  'tool_files.c',
  'tool_run.c',
  'tool_table.c',
)
