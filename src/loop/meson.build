engine_sources += files(
  'serial.c',
  'thread.c',
  'timer.c',
  'watch.c',
  'writer.c',
)
