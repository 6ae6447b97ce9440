project(
  'cloche',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
sanitized = get_option('b_sanitize') != 'none'

common_args = ['-D_GNU_SOURCE', '-DCLOCHE_VERSION="@0@"'.format(meson.project_version())]
# Callbacks share signatures, so an unused parameter is no sign of a fault.
common_args += ['-Wconversion', '-Wshadow', '-Wformat=2', '-Wvla', '-Wno-unused-parameter']
hardening = cc.get_supported_arguments(
  '-fstack-protector-strong',
  '-fstack-clash-protection',
  '-fcf-protection',
  '-mbranch-protection=standard',
  '-ftrivial-auto-var-init=zero',
)
if sanitized
  hardening += '-fno-sanitize-recover=all'
elif get_option('optimization') != '0'
  hardening += ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2']
endif
add_project_arguments(common_args + hardening, language: 'c')
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

subdir('src')

if get_option('wheel')
  sdk_folder = import('python').find_installation().get_install_dir(pure: true)
else
  system_python = find_program('/usr/bin/python3', 'python3', native: true)
  sdk_folder = run_command(
    system_python,
    files('scripts/sdk_folder.py'),
    get_option('prefix'),
    check: true,
  ).stdout().strip()
  subdir('man')
  install_data('packaging/apparmor-profile')
endif
bytecode_folders = []
foreach package : ['', '_tools', '_transport', 'integrations', 'integrations/_ray']
  bytecode_folders += package / '__pycache__'
endforeach
install_subdir('python/cloche', install_dir: sdk_folder, exclude_directories: bytecode_folders)

if get_option('tests')
  subdir('tests/unit')
  subdir('tests/boundary/hostile')
endif
if get_option('fuzz')
  subdir('fuzz')
endif
