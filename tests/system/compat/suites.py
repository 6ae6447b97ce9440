"""Which suites are run."""

CPYTHON = """
    multiprocessing_fork subprocess asyncio signal multiprocessing_forkserver multiprocessing_spawn
    os posix io fileio mmap shutil tempfile pathlib glob fcntl pty select selectors poll epoll
    resource time pwd grp sqlite3 thread threading socket ssl
""".split()  # noqa: SIM905
# Every folder of tests that numpy ships, but for those of its build tools: distutils, _pyinstaller.
NUMPY = "_core f2py fft lib linalg ma matrixlib polynomial random testing typing".split()  # noqa: SIM905

ALL = [f"test.test_{name}" for name in CPYTHON] + ["numpy"] + [f"numpy.{name}" for name in NUMPY]
QUICK = [
    *(f"test.test_{name}" for name in ("os", "posix", "mmap", "shutil", "tempfile", "sqlite3")),
    *("test.test_threading", "numpy.fft"),
]
