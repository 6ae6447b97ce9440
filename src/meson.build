src = include_directories('.')

# All that the guest shares with the engine. It needs only libc.
wire = static_library(
  'wire',
  'base/buffer.c',
  'base/command.c',
  'base/error.c',
  'base/fd.c',
  'base/memory.c',
  'base/path.c',
  'base/procstat.c',
  'base/stamp.c',
  'base/store.c',
  'base/text.c',
  'base/units.c',
  'base/walk.c',
  'wire/frame.c',
  'wire/mux.c',
)

# Static, so that it runs in any root. The sanitizers cannot be, and their build needs the host's.
guest = executable(
  'cloche-guest',
  'guest/files.c',
  'guest/main.c',
  'guest/program.c',
  'guest/relay.c',
  'guest/sinks.c',
  'guest/strays.c',
  link_with: wire,
  link_args: sanitized ? [] : ['-static-pie', '-s', '-Wno-unused-command-line-argument'],
)

tool = executable(
  'tool',
  'guest/tool.c',
  link_args: '-s',
  override_options: 'b_sanitize=none',
)

filter_generator = executable(
  'generate-filters',
  'backend/seccomp/generate.c',
  'backend/seccomp/table.c',
  c_args: common_args,
  dependencies: dependency('libseccomp', version: '>= 2.5.0', native: true),
  override_options: meson.is_cross_build() ? ['b_sanitize=none'] : [],
  native: true,
)
filters = custom_target(
  output: 'filters.c',
  command: [filter_generator, host_machine.cpu_family()],
  capture: true,
)

# Each is a list's name, the file's name in it, and the file.
embedded = [
  ['kit_guest', 'cloche-guest', guest],
  ['kit_apparmor_profile', 'cloche', files('../packaging/apparmor-profile')],
  ['kit_runners', 'python/_cloche_values.py', files('../python/cloche/_values.py')],
  ['kit_runners', 'python/_cloche_pip.py', files('../python/cloche/_pip.py')],
  ['kit_runners', 'bin/tool', tool],
  ['kit_runners', 'bin/pip3', files('../runners/bin/pip')],
  ['kit_runners', 'last-resort/python', files('../runners/bin/python')],
]
foreach name : [
  'bin/pip',
  'node/runner.js',
  'python/_cloche_display.py',
  'python/_cloche_link.py',
  'python/_cloche_packages.py',
  'python/_cloche_plots.py',
  'python/_cloche_report.py',
  'python/_cloche_runner.py',
  'python/_cloche_turns.py',
  'python/cloche_tools.py',
  'python/sitecustomize.py',
]
  embedded += [['kit_runners', name, files('../runners' / name)]]
endforeach
embed_command = [find_program('python3', native: true), files('../scripts/embed.py'), '@OUTPUT@']
foreach entry : embedded
  embed_command += entry
endforeach
kit = custom_target(output: 'kit.c', command: embed_command)

libraries = [
  dependency('libuv', version: '>= 1.40'),
  dependency('jansson', version: '>= 2.13'),
  dependency('libsodium'),
  dependency('libpcre2-8'),
  # Only its headers: the library is loaded when it is needed.
  dependency('libcurl').partial_dependency(compile_args: true),
  cc.find_library('dl'),
  dependency('threads'),
  cc.find_library('m'),
]

engine = declare_dependency(
  include_directories: src,
  dependencies: libraries,
  link_with: static_library(
    'engine',
    filters,
    kit,
    'audit/chain.c',
    'audit/file.c',
    'audit/head.c',
    'audit/key.c',
    'audit/log.c',
    'audit/verify.c',
    'backend/backend.c',
    'backend/native/census.c',
    'backend/native/cgroup.c',
    'backend/native/cgroup_homes.c',
    'backend/native/cgroup_v1.c',
    'backend/native/cgroup_v2.c',
    'backend/native/child.c',
    'backend/native/diagnose.c',
    'backend/native/host.c',
    'backend/native/identity.c',
    'backend/native/interpreter.c',
    'backend/native/landlock.c',
    'backend/native/layout.c',
    'backend/native/lockdown.c',
    'backend/native/monitor.c',
    'backend/native/mounts.c',
    'backend/native/native.c',
    'backend/native/node.c',
    'backend/native/plan.c',
    'backend/native/process.c',
    'backend/native/shares.c',
    'front/config.c',
    'front/rpc/message.c',
    'front/rpc/peer.c',
    'front/rpc/remote_file.c',
    'front/rpc/remote_run.c',
    'front/rpc/remote_sandbox.c',
    'front/rpc/request.c',
    'front/rpc/rpc.c',
    'front/signals.c',
    'gate/approval.c',
    'gate/budget.c',
    'gate/call.c',
    'gate/daily.c',
    'gate/exposure.c',
    'gate/gate.c',
    'gate/health.c',
    'gate/journal.c',
    'gate/ledger.c',
    'gate/perform.c',
    'gate/policy.c',
    'gate/redact.c',
    'gate/settings.c',
    'gate/steps.c',
    'gate/tally.c',
    'gate/terminal.c',
    'gate/trail.c',
    'gate/webhook.c',
    'http/client.c',
    'json/canonical.c',
    'json/pattern.c',
    'json/read.c',
    'json/schema.c',
    'json/schema_parts.c',
    'json/schema_shapes.c',
    'json/schema_values.c',
    'json/shield.c',
    'json/value.c',
    'loop/timer.c',
    'loop/watch.c',
    'loop/writer.c',
    'sandbox/bridge.c',
    'sandbox/capture.c',
    'sandbox/clock.c',
    'sandbox/engine.c',
    'sandbox/job.c',
    'sandbox/language.c',
    'sandbox/options.c',
    'sandbox/reports.c',
    'sandbox/result.c',
    'sandbox/run.c',
    'sandbox/run_log.c',
    'sandbox/sandbox.c',
    'sandbox/session.c',
    'sandbox/streams.c',
    'sandbox/transfer.c',
    'sandbox/turn.c',
    'tools/child.c',
    'tools/command.c',
    'tools/invocation.c',
    'tools/tool.c',
    link_with: wire,
    dependencies: libraries,
  ),
)

executable(
  'cloche',
  'front/cli/audit.c',
  'front/cli/console.c',
  'front/cli/flags.c',
  'front/cli/main.c',
  'front/cli/rpc.c',
  'front/cli/run.c',
  dependencies: engine,
  install: true,
)
