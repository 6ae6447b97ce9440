# `cloche`, with a guest that tests/boundary/hostile can script. Only the suites that use it build it.
fake_guest = executable(
  'fake-guest',
  'fake_guest.c',
  guest_sources,
  wire_sources,
  include_directories: src,
  link_args: ['-static-pie', '-s', '-Wl,--wrap=init_run', '-Wno-unused-command-line-argument'],
  override_options: 'b_sanitize=none',
  build_by_default: false,
)
fake_guest_command = [find_program('python3'), files('../../../scripts/embed.py'), '@OUTPUT@']
fake_guest_wraps = ['-Wl,--wrap=uv_now,--wrap=uv_timer_start']
foreach list : ['asset_guest', 'asset_static_guest']
  fake_guest_command += ['__wrap_' + list, 'cloche-guest', fake_guest]
  fake_guest_wraps += '-Wl,--wrap=' + list
endforeach
executable(
  'cloche-with-fake-guest',
  'clock.c',
  custom_target(output: 'fake_guest_assets.c', command: fake_guest_command),
  objects: cloche.extract_all_objects(recursive: false),
  dependencies: engine,
  link_args: fake_guest_wraps,
  build_by_default: false,
)
