engine_sources += files('command.c')
