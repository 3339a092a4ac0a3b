"""Looking inside the compiler: its stages, edited kernels, and tile sizes."""

import re
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, assert_close, execute

PROGRAM = """input A: tensor*(n,n);
input pick: tensor*[Int](m);
var B = 2.5 * A + 1.0;
var C = A @ B;
var D = tensor*(m) [ (i, C[pick[i], 0]) | i <- 0..m-1 ];
output B, C, D;
"""
SMALL = "input x: tensor*(n);\nvar y = 2.5 * x;\nvar total = +/x;\noutput y, total;\n"
FACTOR = "2.500000e+00"


def stagc(*words, **keywords):
    return execute("stagc", *words, **keywords)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("small.tsl").write_text(SMALL)
    np.save("x.npy", np.array([1.0, 2.0]))
    return tmp_path


@pytest.fixture(scope="module")
def small_module(stag):
    return stag(SMALL).emit("mlir")


def changed(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


def run_small(*flags, status=0):
    return stagc("run", *flags, "small.tsl", "x=x.npy", status=status)


def listed_passes():
    """The names under each heading: for loops, the CPU and GPUs."""
    sections = stagc("--list-passes").stdout.split("\n\n")
    return [re.findall(r"^  (\w+) +\S", section, re.MULTILINE) for section in sections]


def test_every_stage_is_saved_and_points_back(folder):
    Path("prog.tsl").write_text(PROGRAM)
    stagc("prog.tsl", "--target=cuda", "--explain", "--save-temps=deep/er")
    loops, cpu, gpu = listed_passes()
    lowered = [f"cpu.{k:02}-{name}.mlir" for k, name in enumerate(cpu, 1)]
    lowered += [f"gpu.{k:02}-{name}.mlir" for k, name in enumerate(gpu, 1)]
    saved = {path.name.removeprefix("prog."): path.read_text() for path in folder.glob("deep/er/*")}
    assert set(saved) == {
        *(f"loop.{k:02}-{name}.ir" for k, name in enumerate(loops)),
        *lowered,
        *("host.c", "kernels.mlir", "cpu.ll", "cpu.s", "gpu.ll", "gpu.ptx"),
    }
    for name in ["kernels.mlir", *lowered]:
        assert {"3", "4", "5"} <= set(re.findall(r'loc\("prog.tsl":(\d+)', saved[name])), name
    for name, flags in [
        ("host.c", "--emit=c --target=cuda"),
        ("gpu.02-contract.mlir", "--emit=mlir --after=contract --target=cuda"),
        ("loop.00-frontend.ir", "--emit=ir --after=frontend"),
    ]:
        assert saved[name] == stagc("prog.tsl", *flags.split()).stdout
    # What the passes build belongs to a line too.
    tiled = saved[f"cpu.{cpu.index('contract') + 1:02}-contract.mlir"]
    (alias,) = set(re.findall(r"vector\.broadcast.* loc\((#\w+)\)", tiled))
    assert f'{alias} = loc("prog.tsl":4:' in tiled


def test_run_saves_stages_though_cached_and_keeps_the_edited_file(folder):
    run_small()
    run_small("--save-temps=kept")
    kernels = Path("kept/small.kernels.mlir")
    edited = changed(kernels.read_text(), FACTOR, "4.0") + "// Mine.\n"
    kernels.write_text(edited)
    assert "[4.0, 8.0]" in run_small("--save-temps=kept", f"--kernels={kernels}").stdout
    assert kernels.read_text() == edited
    assert "4.000000e+00" in Path("kept/small.cpu.01-interface.mlir").read_text()


def test_the_cache_follows_the_edits(folder, small_module):
    Path("k.mlir").write_text(changed(small_module, FACTOR, "3.0"))
    assert "[3.0, 6.0]" in run_small("--kernels=k.mlir").stdout
    # As another editor saves it, without locations, and with a function of the user's.
    text = re.sub(r"^#loc.*\n| loc\([^()]*\)", "", small_module, flags=re.MULTILINE)
    text = re.sub(r"arith.mulf (\S+, \S+) \S+ : f64", r"func.call @f(\1) : (f64, f64) -> f64", text)
    text = changed(
        text,
        "  func.func",
        "  func.func private @f(%a: f64, %b: f64) -> f64 {\n"
        "    %c = arith.addf %a, %b : f64\n    return %c : f64\n  }\n  func.func",
    )
    Path("k.mlir").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert "[3.5, 4.5]" in run_small("--kernels=k.mlir").stdout


@pytest.mark.parametrize(
    ("flags", "layout"), [("", "--ranks=2 --block=5"), ("--target=cuda", "--device=gpu")]
)
@pytest.mark.usefixtures("gpu")
def test_a_changed_constant_changes_the_result(stag, tmp_path, rng, flags, layout):
    module = tmp_path / "k.mlir"
    module.write_text(stag(PROGRAM, *flags.split()).emit("mlir").replace(FACTOR, "-7.0"))
    program = stag(PROGRAM, *flags.split(), f"--kernels={module}")
    a, pick = rng.normal(size=(11, 11)), np.array([3, 0, 10])
    result = program.run(layout, A=a, pick=pick, stats=True)
    assert_close(result["B"], 1 - 7 * a)
    assert_close(result["D"], (a @ (1 - 7 * a))[pick, 0])
    assert (result.stats["device_tasks"] > 0) == bool(flags)
    failure = program.run(layout, A=a, pick=pick + 1, status=1).stderr
    assert re.search(r"prog.tsl:5: error: .*11", failure)


def test_an_edit_reaches_amd_kernels(folder, small_module):
    Path("k.mlir").write_text(changed(small_module, FACTOR, "4.75"))
    assert "4.75" in stagc("small.tsl", "--kernels=k.mlir", "--emit=llvm", "--target=rocm").stdout


@pytest.mark.parametrize("after", ["vectorise", "llvm"])
def test_a_later_stage_can_be_edited(folder, after):
    text = stagc("small.tsl", "--emit=mlir", f"--after={after}").stdout
    Path("k.mlir").write_text(text.replace(FACTOR, "6.0"))
    assert "[6.0, 12.0]" in run_small("--kernels=k.mlir").stdout
    assert "without --after" in run_small("--kernels=k.mlir", "--target=cuda", status=1).stderr


@pytest.mark.parametrize(
    "source",
    [*sorted((ROOT / "tests/e2e/programs").glob("*.tsl")), ROOT / "samples/sparse/triangles.tsl"],
    ids=lambda path: path.stem,
)
def test_unedited_modules_come_back_the_same(folder, source):
    stagc(source, "--emit=mlir", "-o", "k.mlir")
    assert stagc(source, "--emit=mlir", "--kernels=k.mlir").stdout == Path("k.mlir").read_text()


EXTRA = "  func.func @mine() {\n    return\n  }\n  // For"
OUTSIDE = "  func.func private @outside()\n  // For"
TENSOR = """%t = tensor.empty() : tensor<2xf64>
    %z = arith.constant 0 : index
    %e = tensor.extract %t[%z] : tensor<2xf64>
    memref.store %e, %arg1[%z] : memref<?xf64>
    return"""
SUM = r"arith.addf (\S+), (\S+)"


# The substitutions, words on the line that the error must name, and words of its message.
@pytest.mark.parametrize(
    ("edits", "place", "message"),
    [
        ({"arith.mulf": "arith.mulx"}, "arith.mulx", "'arith.mulx' is unknown"),
        ({"fastmath<contract> : f64": ": f32"}, "arith.mulf", "expects different type"),
        ({r"linalg.yield \S+ : f64": "linalg.yield"}, "linalg.yield loc", "number of yield"),
        ({"  // For": EXTRA}, "@mine", "the program has no kernel @mine"),
        ({r"(?s)  func.func @stag_kernel_1.*?\n  }[^\n]*": ""}, "module", "1 (for line 3)"),
        ({r"kernel_0\(": "kernel_0(%more: i64, "}, "%more", "has 3 parameters, but the program"),
        ({"f64": "f32"}, "func @stag_kernel_0", "is memref<?xf32>, but the program passes"),
        ({"func @stag_kernel_1": "func nested @stag_kernel_1"}, "module", "kernel_1"),
        ({SUM: r"arith.maximumf \1, \2"}, "yield %", "partial results of parameter 1 by 'sum'"),
        ({'"sum"': "7"}, "stag.monoids = [7]", "keep them as they were emitted"),
        ({r'origin = "\w': 'origin = "x'}, "module", "emitted for another program"),
        (
            {"  // For": OUTSIDE, "    return": "    func.call @outside() : () -> ()\n    return"},
            "call @outside",
            "cannot be inlined",
        ),
        (
            {"    return": TENSOR},
            "tensor.empty",
            "cannot lower @stag_kernel_0: no pass lowers this tensor.empty",
        ),
        (
            {r"arith.mulf (\S+), \S+": r'llvm.inline_asm "bad", "={xyz},r" \1 : (f64) -> f64 //'},
            "func @stag_kernel_0",
            "cannot lower @stag_kernel_0",
        ),
    ],
)
def test_a_bad_module_is_refused_at_its_line(folder, small_module, edits, place, message):
    text = small_module
    for pattern, replacement in edits.items():
        text, count = re.subn(pattern, replacement, text, count=0 if pattern == "f64" else 1)
        assert count
    Path("k.mlir").write_text(text)
    errors = stagc("small.tsl", "--kernels=k.mlir", status=1).stderr
    line, said = re.match(r"k\.mlir:(\d+):\d+: error: (.*)", errors).groups()
    assert place in text.splitlines()[int(line) - 1]
    assert message in said
    assert not Path("small").exists()


def test_a_gpu_takes_only_the_forms_that_it_knows(folder, small_module):
    store = "%z = arith.constant 0 : index\n memref.store %cst, %arg1[%z] : memref<?xf64>\n return"
    Path("k.mlir").write_text(changed(small_module, "return", store))
    assert "[2.5, 5.0]" in run_small("--kernels=k.mlir").stdout
    errors = run_small("--kernels=k.mlir", "--target=cuda", status=1).stderr
    assert "cannot hold memref.store" in errors


@pytest.mark.parametrize(
    ("contents", "message"),
    [(b"", "which this module lacks"), (b"ML\xefR\0", "not text"), (b"#a = " + b"[" * 4000000, "")],
    ids=["empty", "bytecode", "deep"],
)
def test_what_is_no_module(folder, contents, message):
    Path("k.mlir").write_bytes(contents)
    errors = stagc("small.tsl", "--kernels=k.mlir", status=1).stderr
    assert re.match(rf"k\.mlir:1:\d+: error: .*{message}", errors)


def test_a_path_stays_text_in_locations(folder):
    source = Path('a"b\\c <&>\n\t\udcff loc(.tsl')
    source.write_text(SMALL)
    stagc(source, "--emit=mlir", "-o", "k.mlir")
    text = Path("k.mlir").read_text(encoding="ascii")
    assert r'loc("a\22b\\c <&>\0A\09\FF loc(.tsl":2:' in text
    assert stagc(source, "--emit=mlir", "--kernels=k.mlir").stdout == text


TILED = """input A: tensor*(m,p); input B: tensor*(p,n);
var C = A @ B;
var F = tensor*[Float](p,m) (A.t.toFloat);
var G = tensor*[Float](m,n) inf;
for i = 0, m-1 do for j = 0, n-1 do for k = 0, p-1 do G[i,j] = min(G[i,j], F[k,i] + B[k,j].toFloat);
var Z = complex(A, A) @ complex(B, 1.0);
output C, F, G, Z;
"""


@pytest.mark.parametrize(
    "sizes",
    [
        "rows=1,vectors=1,depth=64,block=1K,unroll=8",
        "rows=7,vectors=4,depth=4K,block=768K,unroll=1",
    ],
)
def test_tile_sizes_change_no_result(stag, rng, sizes):
    program = stag(TILED, f"--tile={sizes}")
    for m, p, n in [(3, 2, 1), (29, 70, 67), (14, 4200, 9), (27, 530, 800)]:
        a, b = (rng.integers(-4, 5, shape).astype(float) for shape in [(m, p), (p, n)])
        result = program.run("--threads=1 --block=100000", A=a, B=b)
        np.testing.assert_array_equal(result["C"], a @ b)
        np.testing.assert_array_equal(result["G"], [(row[:, None] + b).min(0) for row in a])
        np.testing.assert_array_equal(result["Z"], (a + 1j * a) @ (b + 1j))


def test_tile_sizes_reach_the_kernel(stag):
    product = "input A: tensor*(n,n); var B = A @ A; output B;"
    flags = "--cpu=avx2", "--after=contract", "--tile=rows=5,vectors=2"
    results = re.findall(r"%\w+:(\d+) = scf.for", stag(product, *flags).emit("mlir"))
    assert max(map(int, results)) == 5 * 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--tile=rows=17", "rows is from 1 to 16, not '17'"),
        ("--tile=vectors=3", "vectors is 1, 2 or 4, not '3'"),
        ("--tile=depth=100", "a multiple of 64"),
        ("--tile=block=99999999999999999999K", "block is from"),
        ("--tile=rows=2,rows=3", "rows is given twice"),
        ("--tile=4x4", "takes any of rows"),
        ("--tile=rows=2,", "takes any of rows"),
        ("--kernels=x.npy --target=openacc", "does not go with OpenACC"),
        ("--kernels=x.npy -o x.npy", "would overwrite the kernels"),
        ("--emit=mlir --after=hoist", "goes with --emit=ir"),
    ],
)
def test_wrong_usage(folder, words, message):
    assert message in stagc("small.tsl", *words.split(), status=2).stderr


def test_files_that_cannot_be_used(folder):
    assert "absent.mlir: cannot read" in run_small("--kernels=absent.mlir", status=1).stderr
    assert "x.npy/in: cannot make" in run_small("--save-temps=x.npy/in", status=1).stderr
