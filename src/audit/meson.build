engine_sources += files(
  'chain.c',
  'checkpoint.c',
  'file.c',
  'key.c',
  'log.c',
  'verify.c',
)
