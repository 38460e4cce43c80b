"""The commands, code and studies of the manual and of each released one run, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, chdir
from dataclasses import replace
from pathlib import Path

import pytest

from docs.generate import regenerated
from safeopt_hil import Optimizer, load_study
from safeopt_simulators.spinal import SpinalCord
from tests.command import command
from tests.programs import require_program

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")])
RELEASED = sorted((ROOT / "tests" / "released").glob("manual-*/*.txt"))
"""The blocks of each released manual, page by page. Never edit them: they stand for what users have copied."""
SET_UP = "python3 -m venv"
"""The README's two set-up commands install the project, so .ci/run runs them and this file does not."""


def blocks(page):
    text = page.read_text(encoding="utf-8")
    return re.findall(r"^```(python|sh|yaml|toml)\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def links(page):
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))


def named(pages):
    return [pytest.param(page, id=page.relative_to(ROOT).as_posix()) for page in pages]


def in_folder(folder):
    """The options that start a process there, as a user who has activated the environment would."""
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    modules = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PATH": path, "PYTHONPATH": modules, "PYTEST_ADDOPTS": ""}
    return {"cwd": folder, "env": environment, "encoding": "utf-8"}


def run(line, folder, **options):
    done = subprocess.run(line, capture_output=True, input="", timeout=600, **in_folder(folder), **options)
    assert done.returncode == 0, f"{line}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
    return done.stdout


def run_here(line, folder):
    """A plain `safeopt-hil` line, in this process: starting one for each line would double the manual's time."""
    with chdir(folder):
        done = command(*shlex.split(line, comments=True)[1:], typed="")
    assert (done.exit_code, "not written" in done.output) == (0, False), f"{line}\n{done.output[-2000:]}"
    return done.stdout


def run_beside(service, client, folder):
    """`serve` and its client, as in two terminals. ADDRESS stands for the service's first line."""
    require_program(client.split()[0])
    shutil.copytree(ROOT / "examples", folder / "examples")
    line = [sys.executable, "-m", "safeopt_hil", *shlex.split(service)[1:]]
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        reader = stack.enter_context(ThreadPoolExecutor(1))  # a full pipe would hold the service up
        process = stack.enter_context(subprocess.Popen(line, **pipes, **in_folder(folder)))
        stack.callback(process.kill)
        address = process.stdout.readline().strip()
        printed = reader.submit(process.stdout.read)
        run(client.replace("ADDRESS", address), folder, shell=True)
        assert process.wait(60) == 0
        return printed.result()


def install(folder):
    """What `pip install .` would register, kept in the folder, so that the tests' environment stays as it is."""
    project = tomllib.loads((folder / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    (info := folder / "page-1.dist-info").mkdir()
    with (info / "entry_points.txt").open("w", encoding="utf-8") as file:
        for group, points in project["entry-points"].items():
            print(f"[{group}]", *(f"{name} = {target}" for name, target in points.items()), sep="\n", file=file)


def run_lines(commands, folder):
    """Yields what each printed. The README's lines get a process each, as do those of a page with its own modules."""
    lines = iter(commands)
    for line in lines:
        if line == "pip install .":
            install(folder)
        elif line.startswith("safeopt-hil serve"):
            yield run_beside(line, next(lines), folder)
        elif re.fullmatch(r"safeopt-hil [^|&;<>$*`]*", line) and not any(folder.glob("*.py")):
            yield run_here(line, folder)
        else:
            yield run(line.replace(".venv/bin/", ""), folder, shell=True)


def require_growth(path):
    study = replace(load_study(path), trials=40)
    optimizer, subject = Optimizer(study), SpinalCord(study)
    while (setting := optimizer.ask()) is not None:
        optimizer.tell(setting, subject.sample(setting))
    assert optimizer.view.certified.sum() > len(study.seeds)


def distinct(pages):
    """A page that has not changed since a release is run only once."""
    return {tuple(blocks(page)): page for page in pages if blocks(page)}.values()


@pytest.mark.parametrize("page", named(distinct([*RELEASED, *PAGES])))
def test_a_page_runs(page, tmp_path, monkeypatch, request):
    """Files first, then the shell's lines, then the Python blocks as one program. A verdict that it shows must come."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # `rehearse` and `paper` would start a process for each core
    if page in RELEASED:  # its `report` lines still draw, and so do today's runs
        request.getfixturevalue("no_report")
    commands, program = [], []
    for number, (language, text) in enumerate(blocks(page)):
        name = re.match(r"# ([\w-]+\.\w+)\n", text)
        path = tmp_path / (name[1] if name else f"block-{number}.{language}")
        path.write_text(text, encoding="utf-8")
        if language == "yaml" and re.search(r"^format:", text, re.MULTILINE):
            require_growth(path)
        elif language == "sh":
            commands += [line for line in text.replace("\\\n", "").splitlines() if line and not line.startswith(SET_UP)]
        elif language == "python":
            program.append(text)
    printed = "".join(run_lines(commands, tmp_path))
    if page.parent.name == "docs":
        for verdict in re.findall(r"^Result {5}.+", page.read_text(encoding="utf-8"), re.MULTILINE):
            assert verdict in printed
    if program:
        (tmp_path / "page.py").write_text("\n".join(program), encoding="utf-8")
        run([sys.executable, "page.py"], tmp_path)


@pytest.mark.parametrize("page", named(PAGES))
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", named(PAGES))
def test_generated_parts_are_fresh(page):
    text = page.read_text(encoding="utf-8")
    assert text == regenerated(text), "Run `python -m docs.generate`."


def test_every_page_is_linked_from_the_readme_or_from_its_folders():
    """The pages of a folder with a README of its own, such as the devices', are listed there."""
    indexes = [page for page in PAGES if page.name == "README.md"]
    linked = {(index.parent / target).resolve() for index in indexes for target, _ in links(index)}
    assert set(PAGES) - linked == {ROOT / "README.md"}
