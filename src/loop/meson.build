engine_sources += files(
  'defer.c',
  'signals.c',
  'thread.c',
  'timer.c',
  'watch.c',
  'work_queue.c',
  'writer.c',
)
