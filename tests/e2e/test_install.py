"""An install that has been moved, and the .deb, each used as a stranger would.

With STAG_INSTALLED and STAG_PACKAGE, it tests that prefix and that .deb instead of making its own.
"""

import os
import re
import shutil
from pathlib import Path

import pytest

from application import MPIRUN, package_flags
from harness import ROOT, execute

BUILD = Path(shutil.which("stagc") or ROOT / "build/stagc").parent
WITH_MPI = os.environ.get("STAG_MPI") != "0"
BARE = {"PATH": "/usr/bin:/bin", "LD_LIBRARY_PATH": None}


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    if "STAG_INSTALLED" in os.environ:
        return Path(os.environ["STAG_INSTALLED"])
    folder = tmp_path_factory.mktemp("install")
    execute("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    if "STAG_PACKAGE" in os.environ:
        return Path(os.environ["STAG_PACKAGE"])
    folder = tmp_path_factory.mktemp("package")
    quick = ["-D", "CPACK_DEBIAN_PACKAGE_SHLIBDEPS=OFF"]  # Reading LLVM's symbols takes long.
    execute("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", folder, *quick)
    (path,) = folder.glob("*.deb")
    return path


@pytest.fixture(scope="module")
def unpacked(package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    execute("dpkg-deb", "--extract", package, folder)
    return folder / "usr"


@pytest.fixture(params=["moved", "unpacked"])
def prefix(request):
    return request.getfixturevalue(request.param)


def test_compiles_and_runs_a_sample(prefix, tmp_path):
    stagc, sample = prefix / "bin/stagc", prefix / "share/stagc/samples/matmul.tsl"
    execute(stagc, sample, cwd=tmp_path, env=BARE)
    result = execute(tmp_path / "matmul", "n=64", f"--ranks={1 + WITH_MPI}", env=BARE)
    assert "C = " in result.stdout


def check_diffusion(application, ranks):
    output = execute(*MPIRUN, ranks, application, env=BARE).stdout
    assert output.count("iterations") == 10
    found = re.search(r"amplitude (\S+), error (\S+)", output)
    assert float(found[1]) == pytest.approx(0.996, abs=0.01)
    assert float(found[2]) < 1e-9


@pytest.mark.skipif(not WITH_MPI, reason="built without MPI")
def test_outside_project_builds_the_samples(prefix, tmp_path):
    project = shutil.copytree(prefix / "share/stagc/samples/embedding", tmp_path / "project")
    out = tmp_path / "out"
    fortran = prefix.name != "usr"  # Once is enough.
    settings = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DWITH_FORTRAN={fortran}"]
    execute("cmake", "-GNinja", "-S", project, "-B", out, *settings, env=BARE, timeout=300)
    execute("cmake", "--build", out, env=BARE, timeout=300)
    assert f"{prefix}/lib/libstag.so.1" in execute("ldd", out / "diffusion", env=BARE).stdout
    check_diffusion(out / "diffusion", 2)
    if fortran:
        check_diffusion(out / "diffusion_fortran", 3)


def test_cmake_makes_executables_and_notices_changes(moved, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(p NONE)\nfind_package(Stag 0.1 REQUIRED)\n"
        'stag_add_program(answer "my $answer.tsl" EXECUTABLE OPTIONS --target=cpu)\n'
    )
    for value in (41, 42):
        (tmp_path / "my $answer.tsl").write_text(str(value))
        execute("cmake", "-GNinja", "-S.", "-Bout", f"-DCMAKE_PREFIX_PATH={moved}", cwd=tmp_path)
        execute("cmake", "--build", tmp_path / "out")
        assert execute(tmp_path / "out/stag/answer/answer").stdout == f"result = {value}\n"


def test_pkg_config(moved, tmp_path):
    source = tmp_path / "version.c"
    source.write_text("#include <stag.h>\n#include <stdio.h>\nint main() { puts(stag_version()); }")
    execute("cc", source, "-o", tmp_path / "version", *package_flags(moved))
    version = execute(tmp_path / "version").stdout
    assert execute(moved / "bin/stagc", "--version").stdout == f"stagc {version}"


def test_nothing_points_back(prefix):
    places = (str(ROOT), str(BUILD), "/first")
    for path in (prefix / "bin/stagc", prefix / "lib/libstag.so.1"):
        dynamic = execute("readelf", "-dW", path).stdout
        assert not any(place in dynamic for place in places)
    for path in (*prefix.glob("lib/cmake/*/*"), *prefix.glob("lib/pkgconfig/*")):
        assert not any(place in path.read_text() for place in places)


def test_manual_page_has_every_option(moved):
    page = execute("man", "--warnings", "-M", moved / "share/man", "stagc", env={"LC_ALL": "C"})
    assert page.stderr == ""
    options = set(re.findall(r"--[a-z][\w-]+", execute(moved / "bin/stagc", "--help").stdout))
    assert {option for option in options if option not in page.stdout} == set()


def test_package_depends_on_what_programs_are_linked_with(package, unpacked, tmp_path):
    depends = re.findall(
        r"(?:^|, )([^ ,\n]+)", execute("dpkg-deb", "-f", package, "Depends").stdout
    )
    assert {"gcc", "liblapacke", *["openmpi-bin"] * WITH_MPI} <= set(depends)
    assert "libmlir-22" in depends or "STAG_PACKAGE" not in os.environ
    compiler = tmp_path / "cc"
    compiler.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >>"{tmp_path}/words"\nexec cc "$@"\n')
    compiler.chmod(0o755)
    (tmp_path / "p.tsl").write_text("1")
    execute(unpacked / "bin/stagc", "p.tsl", cwd=tmp_path, env={"STAGC_CC": compiler})
    linked = re.findall(r"^/usr/\S+\.so$", (tmp_path / "words").read_text(), re.MULTILINE)
    owners = {line.split(":")[0] for line in execute("dpkg", "-S", *linked).stdout.splitlines()}
    assert owners
    assert owners <= set(depends)
