engine_sources += files(
  'clock.c',
  'defer.c',
  'file_jobs.c',
  'signals.c',
  'thread.c',
  'timer.c',
  'watch.c',
  'work_queue.c',
  'writer.c',
)
