engine_sources += files(
  'agent.c',
  'answer.c',
  'dialect.c',
  'finish_reason.c',
  'model.c',
  'prompt.c',
  'quoting.c',
  'reply.c',
  'scan.c',
  'settings.c',
  'transcript.c',
)
