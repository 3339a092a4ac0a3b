"""Builds applications against the runtime in the build folder of the stagc on PATH."""

import shlex
import shutil
from pathlib import Path

from harness import execute

# Followed by the number of ranks.
MPIRUN = [
    *("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"),
    *("--mca", "mpi_yield_when_idle", "1", "--mca", "pml", "ob1", "-n"),
]


def compile_library(source, output, *flags):
    execute("stagc", source, "--library", "-o", output, *flags)


def package_flags(prefix):
    """What pkg-config says, and where the loader is to look."""
    environment = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    words = execute("pkg-config", "--cflags", "--libs", "stag", env=environment).stdout
    return [*shlex.split(words), f"-Wl,-rpath,{prefix}/lib"]


def build_application(folder, sources, libraries, compiler, *flags):
    """The libraries and their headers are in `folder`."""
    application = folder / "application"
    execute(
        *(compiler, *flags, *sources, "-o", application, f"-I{folder}", f"-L{folder}"),
        *(f"-l{name}" for name in libraries),
        *package_flags(Path(shutil.which("stagc")).parent),
        f"-Wl,-rpath,{folder}",
    )
    return application


def exports(library):
    """Each name that it defines, with its version node."""
    lines = execute("nm", "-D", "--defined-only", library).stdout.splitlines()
    names = (line.split()[2].partition("@@") for line in lines if line.split()[1] != "A")
    return {name: node for name, _, node in names}
