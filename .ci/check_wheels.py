"""Check that the newest versions that setup.cfg allows have wheels on every supported platform.

pip prefers a newer source archive to an older wheel. So each resolution first allows source
archives, as pip does, and then requires wheels of the versions that it chose.
"""

import configparser
import itertools
import subprocess
import sys

PYTHON_VERSIONS = ("3.11", "3.12", "3.13", "3.14")
PLATFORMS = (
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "x86_64-apple-darwin",
    "aarch64-apple-darwin",
    "x86_64-pc-windows-msvc",
    "aarch64-pc-windows-msvc",
)


def resolve_requirements(requirements: str, *uv_arguments: str) -> str:
    """Return pinned requirements. If there is no solution, uv prints why and this raises."""
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--quiet", "--no-header"]
    command += ["--no-annotate", "--python", sys.executable, *uv_arguments]
    return subprocess.check_output(command, input=requirements, text=True)


def main() -> None:
    config = configparser.ConfigParser()
    config.read("setup.cfg", "utf-8")
    for platform, version in itertools.product(PLATFORMS, PYTHON_VERSIONS):
        target = ("--python-platform", platform, "--python-version", version)
        pins = resolve_requirements(config["options"]["install_requires"], *target)
        print(platform, version, *pins.split(), flush=True)
        resolve_requirements(pins, *target, "--only-binary", ":all:")


if __name__ == "__main__":
    main()
