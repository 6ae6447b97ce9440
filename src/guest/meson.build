guest_sources = files(
  'entry.c',
  'files.c',
  'keeper.c',
  'meter.c',
  'program.c',
  'relay.c',
  'serve.c',
  'settle.c',
  'settle_seed.c',
  'sinks.c',
  'strays.c',
  'tool.c',
)
