"""Every command in the README and docs/. docs/development.md says how a page marks them."""

import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, execute

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
PRODUCT = "input A: tensor*(n,k);\ninput B: tensor*(k,m);\nvar C = A @ B;\noutput C;\n"
SHARED_FOLDERS = ["samples", "machines", "bench"]

BLOCK = re.compile(
    r"^<!-- setup:\s(?P<setup>.*?)\s-->"
    r"|(?P<marks>(?:^<!-- (?:file:|not run:|figures vary)[^\n]*-->\n)*)"
    r"^(?P<indent> *)```(?P<language>\w*)\n(?P<text>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
COMMAND = re.compile(r"(\$ |\w+=\S* )*((build/)?stagc|\./\w+|mpirun|srun|cmake|python3?|sudo) ")
NEEDS_MPI = re.compile(r"mpi(run|cc|fort|-c)|--ranks=(?!1\b)\d|calibrate")
OURS = re.compile(r"(build/|\S*bin/)?stagc|\./\w+|(bench|samples|tests)/\S+\.py")
FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
PATH = re.compile(r"(?<![\w./$-])(?:samples|machines|bench|tests|docs)/[\w./-]*\w(?![\w*{/.])")
FIGURE = r"~?-?\d[\d.]*(?:e[-+]?\d+)?(?: (?:s|ms|us|bytes|[KMGT]iB)\b)?"

# Those of MPI's launchers, Slurm, CMake and the other tools that pages mention.
OTHER_FLAGS = {"--bind-to", "--mca", "--with-ft", "--enable-recovery", "--mpi", "--prefix"}
OTHER_FLAGS |= {"--install", "--build", "--test-dir", "--sparsifier", "--signal", "--requeue"}


@dataclass
class Block:
    line: int
    language: str  # "setup" for hidden commands.
    text: str
    marks: str = ""

    @property
    def file(self):
        found = re.search(r"file: (\S+)", self.marks)
        return found and found[1]

    @property
    def runs(self):
        is_shell = self.language in ("setup", "sh", "console")
        return is_shell and not self.file and "not run:" not in self.marks

    def commands(self):
        """Each command, with the lines that it must print."""
        if self.language != "console":
            return [(self.text, [])]
        sessions = re.split(r"^\$ ", self.text, flags=re.MULTILINE)[1:]
        lines = [re.split(r"(?<!\\)\n", session) for session in sessions]
        return [(first, [line for line in rest if line.strip()]) for first, *rest in lines]


def blocks_of(text):
    for found in BLOCK.finditer(text):
        line = text.count("\n", 0, found.start()) + 1
        if found["setup"]:
            yield Block(line, "setup", found["setup"])
        else:
            body = re.sub(rf"^{found['indent']}", "", found["text"], flags=re.MULTILINE)
            yield Block(line, found["language"], body, found["marks"])


def page_name(page):
    return page.stem


def build_folder():
    return Path(shutil.which("stagc")).parent


def assert_shows(output, expected, figures_vary):
    """The lines appear in that order, whatever their spacing. "..." stands for any text."""
    lines = iter(output.splitlines())
    for wanted in expected:
        pieces = []
        for piece in wanted.split("..."):
            words = re.split(FIGURE, piece) if figures_vary else [piece]
            spaced = (r"\s*".join(map(re.escape, word.split())) for word in words)
            pieces.append(rf"\s*(?:{FIGURE}|-)\s*".join(spaced))
        pattern = re.compile(r"\s*" + ".*".join(pieces) + r"\s*")
        found = wanted.strip() == "..." or any(map(pattern.fullmatch, lines))
        assert found, f"the page shows\n{wanted}\nbut the command printed\n{output}"


@pytest.fixture
def reader(stag, tmp_path, monkeypatch):
    """Works where a reader would: beside the samples, with a first program and inputs for it."""
    program = stag(PRODUCT)
    shutil.copy(program.source, tmp_path / "prog.tsl")
    shutil.copy(program.executable, tmp_path / "prog")
    np.save(tmp_path / "a.npy", np.arange(12.0).reshape(3, 4))
    np.save(tmp_path / "b.npy", np.arange(8.0).reshape(4, 2))
    for name in SHARED_FOLDERS:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "build").symlink_to(build_folder())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for name in ["ALLOW_RUN_AS_ROOT", "ALLOW_RUN_AS_ROOT_CONFIRM", "MCA_rmaps_base_oversubscribe"]:
        monkeypatch.setenv(f"OMPI_{name}", "1")


def run_block(block):
    for command, expected in block.commands():
        if os.environ.get("STAG_MPI") == "0" and NEEDS_MPI.search(command):
            pytest.skip("built without MPI")
        # A page may show an error, but must then show its message.
        fails = any("error:" in line for line in expected)
        result = execute("bash", "-ec", f"exec 2>&1\n{command}", status=None)
        assert (result.status != 0) == fails, f"line {block.line}: {command}\n{result.stdout}"
        assert_shows(result.stdout, expected, "figures vary" in block.marks)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(block.runs for block in blocks_of(page.read_text()))],
    ids=page_name,
)
@pytest.mark.usefixtures("reader", "gpu")
def test_commands_run(page):
    for block in blocks_of(page.read_text()):
        if block.file:
            Path(block.file).parent.mkdir(parents=True, exist_ok=True)
            Path(block.file).write_text(block.text)
        elif block.runs:
            run_block(block)


@cache
def tool_flags():
    """Of ./dev and the scripts that it runs."""
    found = [
        path for name in ("bench", "samples", "tests") for path in ROOT.glob(f"{name}/**/*.py")
    ]
    scripts = [ROOT / "dev", *(path for path in found if not path.name.startswith("test_"))]
    return {flag for script in scripts for flag in FLAG.findall(script.read_text())}


@pytest.fixture(scope="module")
def flags(stag):
    """Those that stagc takes, and those that a program takes."""
    helps = execute("stagc", "--help"), execute(stag(PRODUCT).executable, "--help")
    return [set(FLAG.findall(result.stdout)) for result in helps]


def unknown_words(command, compiler_flags, program_flags):
    """What one simple command names that does not exist."""
    words = shlex.split(re.sub(r"[\[\]'\"]", "", command), comments=True)
    starts = [k for k, word in enumerate(words) if OURS.fullmatch(word)]
    if not starts:
        return []
    name, *rest = words[starts[0] :]
    if name == "./dev":
        task = rest[0] if rest else "build"
        if not re.search(rf"^ *(\S+ \| )*{task}( \| \S+)*\)", (ROOT / "dev").read_text(), re.M):
            return [task]
        known = tool_flags() | program_flags | compiler_flags
    elif name.endswith(".py"):
        known = tool_flags()
    elif name.endswith("stagc"):
        known = compiler_flags | (program_flags if {"run", "interpret"} & {*rest[:1]} else set())
    else:
        known = program_flags
    return [flag for flag in FLAG.findall(" ".join(rest)) if flag not in known]


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_flags_and_files_exist(page, flags):
    text = page.read_text()
    code = []
    for block in blocks_of(text):
        lines = block.text.replace("\\\n", " ").splitlines()
        if not block.language and not block.file:
            assert not any(map(COMMAND.match, lines)), f"line {block.line}: mark it sh or console"
        elif block.language in ("sh", "text", "bash"):
            code += lines
        elif block.language == "console":
            code += [line[2:] for line in lines if line.startswith("$ ")]
    spans = re.findall(r"`([^`]+)`", re.sub(r"<!--.*?-->", "", BLOCK.sub("", text)))
    code += [span.replace("\n", " ") for span in spans]

    unknown = []
    for line in code:
        unknown += [path for path in PATH.findall(line) if not is_in_repository(path)]
        if line.startswith("--"):
            known = set().union(*flags, tool_flags(), OTHER_FLAGS)
            unknown += [flag for flag in FLAG.findall(line) if flag not in known]
        for command in re.split(r"[;&]| \| ", line):
            unknown += unknown_words(command, *flags)
    assert not unknown


def is_in_repository(path):
    """NAME and AREA in a path stand for any."""
    return any(ROOT.glob(re.sub("NAME|AREA", "*", path)))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]+`", "", BLOCK.sub("", page.read_text()))
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(link)
    assert not broken


def test_a_wrong_page_is_noticed(flags):
    output = "total = 3.5\ntook 12 ms\n"
    assert_shows(output, ["total = 3...", "took  12 ms"], figures_vary=False)
    assert_shows(output, ["took 1.5 s"], figures_vary=True)
    for wrong in [["total = 3"], ["took 12 ms", "total = 3.5"]]:
        with pytest.raises(AssertionError):
            assert_shows(output, wrong, figures_vary=False)
    assert unknown_words("srun --nodes=2 ./prog --thread=2 --seed=1", *flags) == ["--thread"]
    assert unknown_words("stagc p.tsl --ranks=2", *flags) == ["--ranks"]
    assert unknown_words("./dev tset", *flags) == ["tset"]
