# The engine once more, with counters: libFuzzer's to steer by, and llvm-cov's to report.
counters = ['-fsanitize=fuzzer-no-link', '-fprofile-instr-generate', '-fcoverage-mapping']
counted = static_library(
  'counted',
  wire_sources,
  engine_sources,
  '../src/front/cli/flags.c',
  '../src/guest/dns.c',
  c_args: counters,
  include_directories: src,
  dependencies: libraries,
)
embedded_files = static_library('embedded', filters, kit, include_directories: src, dependencies: libraries)
harness = declare_dependency(
  include_directories: [src, '.'],
  dependencies: [libraries, dependency('libcurl'), cc.find_library('resolv')],
  link_with: [counted, embedded_files],
  link_args: [
    '-fsanitize=fuzzer',
    '-fprofile-instr-generate',
    '-Wl,--wrap=store_make_folder_for,--wrap=fsync,--wrap=fdatasync',
  ],
)
shared = static_library('harness', 'harness.c', 'curl_url.c', dependencies: harness)
tree_mutator = static_library('tree_mutator', 'tree_mutator.c', dependencies: harness)

takes_json = ['config', 'dialect', 'mcp_result', 'narrow', 'options', 'schema', 'tool']
takes_bytes = [
  'allow_hosts', 'audit', 'capture', 'certificates', 'chain', 'dns', 'events', 'flags', 'frame',
  'gateway', 'greeting', 'hello', 'host', 'journal', 'json', 'mask', 'mux', 'outline', 'procstat',
  'proxy', 'reply', 'requirement', 'rpc', 'target', 'text', 'units', 'usage',
]
fuzzers = []
foreach name : takes_json + takes_bytes
  fuzzers += executable(
    name,
    'targets' / name + '.c',
    c_args: '-fsanitize=fuzzer-no-link',
    dependencies: harness,
    link_whole: name in takes_json ? [shared, tree_mutator] : shared,
  )
endforeach
alias_target('fuzzers', fuzzers)
