# `cloche`, with a guest that tests/boundary/hostile can script. Only the suites that use it build it.
double = executable(
  'double-guest',
  'double.c',
  guest_sources,
  wire_sources,
  include_directories: src,
  link_args: ['-static-pie', '-s', '-Wl,--wrap=init_run', '-Wno-unused-command-line-argument'],
  override_options: 'b_sanitize=none',
  build_by_default: false,
)
double_command = [find_program('python3'), files('../../../scripts/embed.py'), '@OUTPUT@']
double_wraps = ['-Wl,--wrap=uv_now,--wrap=uv_timer_start']
foreach list : ['asset_guest', 'asset_static_guest']
  double_command += ['__wrap_' + list, 'cloche-guest', double]
  double_wraps += '-Wl,--wrap=' + list
endforeach
executable(
  'cloche-with-double',
  'clock.c',
  custom_target(output: 'double_assets.c', command: double_command),
  objects: cloche.extract_all_objects(recursive: false),
  dependencies: engine,
  link_args: double_wraps,
  build_by_default: false,
)
