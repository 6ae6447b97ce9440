engine_sources += files(
  'auth.c',
  'files.c',
  'listener.c',
  'mcp.c',
  'mcp_sessions.c',
  'request.c',
  'routes.c',
  'runs.c',
  'sandboxfusion.c',
  'server.c',
  'settings.c',
  'uri.c',
)

# Each file is embedded under the path of its route.
web = meson.project_source_root() / 'web'
web_command = [find_program('python3', native: true), files('../../../scripts/embed.py'), '@OUTPUT@']
web_command += ['web_files', '/', files(web / 'index.html')]
foreach name : ['icon.svg', 'openapi.json', 'page.css', 'page.js']
  web_command += ['web_files', '/' + name, files(web / name)]
endforeach
engine_sources += custom_target(output: 'web.c', command: web_command)
