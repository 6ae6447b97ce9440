"""Print the folder beneath a prefix in which this interpreter looks for packages.

Debian has its own names for those of /usr and /usr/local, which older versions of Meson get wrong.
"""

import site
import sys
from pathlib import Path


def sdk_folder(prefix: Path) -> Path:
    for folder in map(Path, site.getsitepackages()):
        if folder.is_relative_to(prefix / "lib"):
            return folder.relative_to(prefix)
    return Path(f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages")


if __name__ == "__main__":
    print(sdk_folder(Path(sys.argv[1])))
