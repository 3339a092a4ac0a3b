"""Libraries from --library, called by the application in tests/embed and by small ones here."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from application import MPIRUN, build_application, compile_library, exports
from harness import ROOT, execute

SOURCES = ROOT / "tests/embed"
PROGRAMS = ["affine", "product", "sparse", "kinds", "cube"]
BUILD = Path(shutil.which("stagc") or ROOT / "build/stagc").parent
WITH_MPI = os.environ.get("STAG_MPI") != "0"


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """The application of tests/embed, beside its libraries."""
    folder = tmp_path_factory.mktemp("host")
    for name in PROGRAMS:
        compile_library(SOURCES / f"{name}.tsl", folder / f"lib{name}.so")
    flags = ["-D_GNU_SOURCE", "-fopenmp", *(["-DWITH_MPI"] if WITH_MPI else [])]
    compiler = "mpicc" if WITH_MPI else "cc"
    return build_application(folder, sorted(SOURCES.glob("*.c")), PROGRAMS, compiler, *flags)


def run_silently(*command, **keywords):
    result = execute(*command, timeout=400, **keywords)
    assert result.stdout + result.stderr == ""


def test_one_process_without_mpi_leaks_nothing_in_10000_calls(host):
    # Threads' caches of freed memory would count as memory in use.
    run_silently(host, "rounds=5000", env={"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"})


def test_small_blocks_and_memory(host):
    run_silently(host, "block", "small")


@pytest.mark.parametrize("words", ["4", "3 split block rounds=30"])
def test_ranks(host, words):
    ranks, *rest = words.split()
    run_silently(*MPIRUN, ranks, host, "mpi", *rest)


def test_gpu(host, gpu, tmp_path):
    """The same application, not linked again, with libraries that have GPU kernels."""
    for name in PROGRAMS:
        compile_library(SOURCES / f"{name}.tsl", tmp_path / f"lib{name}.so", "--target=cuda")
    environment = {"LD_LIBRARY_PATH": f"{tmp_path}:{os.environ['LD_LIBRARY_PATH']}"}
    run_silently(*([*MPIRUN, 2, host, "mpi"] if WITH_MPI else [host]), "gpu", env=environment)
    assert gpu.take_totals()["launches"] > 0


def test_exports(host):
    assert exports(host.parent / "libaffine.so") == {"affine_run": ""}
    runtime = exports(BUILD / "lib/libstag.so")
    declared = re.findall(r"STAG_API[^(;\n]*\b(stag_\w+)\(", (BUILD / "include/stag.h").read_text())
    assert all(name.startswith("stag_") for name in runtime)
    assert {name for name, node in runtime.items() if node != "STAG_PRIVATE"} == set(declared)


def test_runtime_has_no_way_to_exit_or_touch_signals():
    used = execute("nm", "-D", "--undefined-only", BUILD / "lib/libstag.so").stdout
    assert not re.findall(r"\b(?:exit|signal|sigaction|fork|execvp|setenv|puts|printf)@", used)


@pytest.mark.parametrize("language", ["c -std=c99", "c++ -std=c++11"])
def test_headers_stand_alone(host, language):
    flags = ["-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", f"-I{BUILD}/include"]
    text = '#include <complex.h>\n#include <errno.h>\n#include "kinds.h"\n#include "kinds.h"\n'
    source = host.parent / "headers.c"
    source.write_text(text + "stag_options options = STAG_OPTIONS_INIT;\n")
    execute("cc", "-x", *language.split(), *flags, source)


CALLER = """
#include %s
#include <cstdio>
#include <cstdlib>
#define OK(call) if (call) { std::puts(stag_last_error()); std::exit(1); }
stag_context *context;
stag_tensor *wrap(int64_t n, int64_t m, const double *data) {
  int64_t shape[] = {n, m};
  stag_layout *layout;
  stag_tensor *tensor;
  OK(stag_layout_whole(context, 2, shape, &layout));
  OK(stag_tensor_wrap(context, layout, STAG_F64, data, nullptr, &tensor));
  stag_layout_release(layout);
  return tensor;
}
int main() {
  OK(stag_context_create_local(nullptr, &context));
  stag_context_set_printer(context, [](void *, const char *line) { std::puts(line); }, nullptr);
  %s
  stag_context_destroy(context);
}
"""


def cpp_application(folder, header, body, library, *flags):
    source = folder / "caller.cpp"
    source.write_text(CALLER % (header, body))
    return build_application(folder, [source], [library], "c++", *flags)


def test_network(tmp_path):
    network = {
        "inputs": [["a", "b"], ["b", "c"], ["c", "a"]],
        "output": [],
        "size_dict": {"a": 2, "b": 3, "c": 2},
    }
    (tmp_path / "ring.json").write_text(json.dumps(network))
    compile_library(tmp_path / "ring.json", tmp_path / "libring.so", "--search=0")
    body = """double x[] = {1, 2, 3, 4, 5, 6}, sum = 0;
      stag_tensor *t[] = {wrap(2, 3, x), wrap(3, 2, x), wrap(2, 2, x)};
      if (ring_run(context, 2, t, &sum)) std::puts(stag_last_error());
      OK(ring_run(context, 3, t, &sum));
      std::printf("%g\\n", sum);
      for (auto tensor : t) stag_tensor_release(tensor);"""
    refusal, value = execute(
        cpp_application(tmp_path, '"ring.h"', body, "ring")
    ).stdout.splitlines()
    x = np.arange(1.0, 7)
    assert "the network has 3 tensors, and 2 are given" in refusal
    assert float(value) == np.trace(x.reshape(2, 3) @ x.reshape(3, 2) @ x[:4].reshape(2, 2))


def test_lapack_keeps_the_hosts_settings(tmp_path):
    (tmp_path / "p.tsl").write_text("input A: tensor*(n,n); var t = +/solve(A, A); output t;")
    compile_library(tmp_path / "p.tsl", tmp_path / "libp.so")
    body = """double x[] = {2, 0, 0, 4}, t = 0;
      void *lapack = dlopen("liblapacke.so.3", RTLD_NOW);
      auto set = [&](const char *name, int v) { ((void (*)(int))dlsym(lapack, name))(v); };
      auto get = [&](const char *name) { return ((int (*)())dlsym(lapack, name))(); };
      set("openblas_set_num_threads", 7), set("LAPACKE_set_nancheck", 1);
      stag_tensor *a = wrap(2, 2, x);
      OK(p_run(context, a, &t));
      stag_tensor_release(a);
      std::printf("%g %d %d", t, get("openblas_get_num_threads"), get("LAPACKE_get_nancheck"));"""
    caller = cpp_application(tmp_path, '"p.h"', body, "p", "-include", "dlfcn.h")
    assert execute(caller).stdout == "2 7 1"


def test_library_of_another_runtime_is_refused(tmp_path):
    (tmp_path / "p.tsl").write_text("var x = 1; output x;")
    compiler = tmp_path / "cc"
    compiler.write_text(
        '#!/bin/sh\n[ "$1" = -c ] && sed -i s/{STAG_INTERFACE/{1/ "$2"\nexec cc "$@"\n'
    )
    compiler.chmod(0o755)
    execute("stagc", "p.tsl", "--library", cwd=tmp_path, env={"STAGC_CC": compiler})
    caller = cpp_application(tmp_path, '"p.h"', "OK(p_run(context, nullptr));", "p")
    assert "compile it again" in execute(caller, status=1).stdout


AWKWARD = "-a \"b\" '$(touch x)' `y`,%s*??=é\\"
TEXT = 'q\\"; */ ??/ %n $(z) é \\\\'
PRINTED = 'q"; */ ??/ %n $(z) é \\'
PROGRAM = f"""param double = 1 /* ??/
*/ + 1;
var main = tensor*(3) double;
println("{TEXT}");
var new = main[double];
output new;
"""


@pytest.fixture
def awkward(tmp_path):
    """The relative path of a program: it starts with a dash, and has `*/` and `??/` in it."""
    source = tmp_path / f"{AWKWARD}*" / "??" / f"{AWKWARD}\n.tsl"
    source.parent.mkdir(parents=True)
    source.write_text(PROGRAM)
    (tmp_path / AWKWARD).mkdir()
    yield f"./{source.relative_to(tmp_path)}"
    assert not list(tmp_path.rglob("x"))


def test_text_stays_text_in_an_executable(awkward, tmp_path):
    output = f"{AWKWARD}/@{AWKWARD}"
    execute("stagc", awkward, "-o", output, cwd=tmp_path, env={"TMPDIR": tmp_path / AWKWARD})
    assert execute(tmp_path / output).stdout == f"{PRINTED}\nnew = 2\n"
    assert execute(tmp_path / output, "double=3", status=1).stderr.startswith(f"{awkward}:5: error")


def test_text_stays_text_in_a_library(awkward, tmp_path):
    folder = tmp_path / AWKWARD
    output = f"{AWKWARD}/lib{AWKWARD}.so"
    execute("stagc", awkward, "--library", "-o", output, cwd=tmp_path, env={"TMPDIR": folder})
    header = folder / f"{AWKWARD}.h"
    assert header.read_text().isascii()
    assert f"[lib{AWKWARD}.so]" in execute("readelf", "-dW", tmp_path / output).stdout
    (function,) = exports(tmp_path / output)
    body = f"""int64_t three = 3, value = 0;
      OK({function}(context, nullptr, &value));
      if ({function}(context, &three, &value) && value == 2) std::puts(stag_last_error());"""
    shutil.copy(header, tmp_path / "any.h")
    shutil.copy(tmp_path / output, tmp_path)
    caller = cpp_application(tmp_path, '"any.h"', body, AWKWARD, "-trigraphs")
    assert execute(caller).stdout.startswith(f"{PRINTED}\n{PRINTED}\n{awkward}:5: index 3")


@pytest.mark.parametrize(
    ("name", "function"),
    [("int", "int_run"), ("my-solver", "my_solver_run"), ("3d.é", "tsl_3dx2ExC3xA9_run")],
)
def test_function_names(tmp_path, name, function):
    (tmp_path / f"{name}.tsl").write_text("1")
    text = execute("stagc", tmp_path / f"{name}.tsl", "--library", "--emit=c").stdout
    assert f"stag_status {function}(" in text


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("p.tsl --library -o libstag.so", 2, "the runtime's"),
        ("p.tsl --library -o -", 2, "needs a file's name"),
        ("run --library p.tsl", 2, "does not go with run"),
        ("q.h --library -o libq.so", 2, "would overwrite the program"),
        ("p.tsl --library -o libtaken.so", 1, "taken.h"),
    ],
)
def test_refusals_write_nothing(tmp_path, words, status, message):
    for name in ("p.tsl", "q.h"):
        (tmp_path / name).write_text("1")
    (tmp_path / "taken.h").mkdir()
    assert message in execute("stagc", *words.split(), cwd=tmp_path, status=status).stderr
    assert {path.name for path in tmp_path.iterdir()} == {"p.tsl", "q.h", "taken.h"}
