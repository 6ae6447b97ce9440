scdoc = find_program('scdoc', native: true, required: false)
if not scdoc.found()
  warning('scdoc is not installed, so there will be no man pages')
  subdir_done()
endif

pages = ['cloche.1', 'cloche-config.5']
foreach command : 'agent audit doctor exec logs mcp ps rpc run serve verify'.split()
  pages += 'cloche-@0@.1'.format(command)
endforeach
foreach page : pages
  custom_target(
    input: page + '.scd',
    output: page,
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + page.split('.')[1],
  )
endforeach
