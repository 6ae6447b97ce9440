# The engine once more, with counters: libFuzzer's to steer by, and llvm-cov's to report.
counters = ['-fsanitize=fuzzer-no-link', '-fprofile-instr-generate', '-fcoverage-mapping']
counted = static_library(
  'counted',
  wire_sources,
  engine_sources,
  '../src/front/cli/flags.c',
  '../src/guest/network/dns.c',
  c_args: counters,
  include_directories: src,
  dependencies: libraries,
)
embedded_files = static_library('embedded', filters, assets, include_directories: src, dependencies: libraries)
harness = declare_dependency(
  include_directories: [src, '.'],
  dependencies: [libraries, dependency('libcurl'), cc.find_library('resolv')],
  link_with: [counted, embedded_files],
  link_args: [
    '-fsanitize=fuzzer',
    '-fprofile-instr-generate',
    '-Wl,--wrap=file_make_folder,--wrap=fsync,--wrap=fdatasync',
  ],
)
shared = static_library('harness', 'harness.c', 'curl_url.c', dependencies: harness)
tree_mutator = static_library('tree_mutator', 'tree_mutator.c', dependencies: harness)

takes_json = [
  'config', 'mcp_client', 'mcp_entry', 'mcp_result', 'mcp_server', 'model', 'option_policy',
  'options', 'providers', 'schema', 'tool',
]
# What a target defines as __wrap_NAME, to keep its parser from the world.
stand_ins = {
  'audit': ['id_new', 'timestamp_now'],
  'daily': ['timestamp_now'],
  'auth': ['request_header', 'request_refuse'],
  'listen': ['load_config'],
  'mcp_server': ['mcp_call_accept'],
  'mountinfo': ['file_read', 'faccessat'],
  'webhook': ['http_post'],
}
foreach line : import('fs').read('plan.txt').strip().split('\n')
  if line.startswith('#')
    continue
  endif
  name = line.split()[0]
  wraps = []
  foreach symbol : stand_ins.get(name, [])
    wraps += '-Wl,--wrap=' + symbol
  endforeach
  executable(
    name,
    'targets' / name + '.c',
    c_args: '-fsanitize=fuzzer-no-link',
    link_args: wraps,
    dependencies: harness,
    link_whole: name in takes_json ? [shared, tree_mutator] : shared,
  )
endforeach
