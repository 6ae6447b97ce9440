engine_sources += files(
  'chain.c',
  'file.c',
  'head.c',
  'key.c',
  'log.c',
  'verify.c',
)
