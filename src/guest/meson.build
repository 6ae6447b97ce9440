guest_sources = files(
  'files.c',
  'main.c',
  'program.c',
  'relay.c',
  'sinks.c',
  'strays.c',
)
