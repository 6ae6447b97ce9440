engine_sources += files(
  'timer.c',
  'watch.c',
  'writer.c',
)
