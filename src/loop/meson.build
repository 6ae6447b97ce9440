engine_sources += files(
  'thread.c',
  'timer.c',
  'watch.c',
  'writer.c',
)
