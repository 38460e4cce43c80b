"""Mutation testing of safeopt_hil/safety/. Exits with 1 unless the survivors are just those that are excused.

The tests are collected once. Each mutant replaces the real module in a forked process, which runs the tests that reach
the changed statement until one fails. No file is changed. mutmut is not used because it leaves out decorated classes
and functions, which here include all of the limits.
"""

import argparse
import gc
import importlib
import os
import pickle
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import pytest

from benchmarks.mutants import mutants
from benchmarks.mutants_excused import EQUIVALENT, is_respelling

ROOT = Path(__file__).resolve().parent.parent
SOURCES, TESTS = ROOT / "safeopt_hil" / "safety", ROOT / "tests" / "safety"
MODULES = sorted(path.stem for path in SOURCES.glob("[a-z]*.py"))
HANG_S = 2
"""Of processor time in one test. A mutant that makes a test hang has been noticed by it."""


class Hang(BaseException):
    pass


def forked(job: Callable[..., Any], *arguments: object) -> Any:
    """What the job returns in a process of its own. Raises if that ends in any other way: a crash is no kill."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(300)
            with open(writer, "wb") as pipe:
                pickle.dump(job(*arguments), pipe)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader, "rb") as pipe:
        answer = pipe.read()
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise RuntimeError(f"The process that ran the tests ended with status {status}.")
    return pickle.loads(answer)


def passes(test: pytest.Item) -> bool:
    """Only the test's own body can fail it. An error in setting it up is raised."""
    test.ihook.pytest_runtest_setup(item=test)
    try:
        signal.setitimer(signal.ITIMER_PROF, HANG_S)
        test.runtest()
    except BaseException:
        return False
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    test.ihook.pytest_runtest_teardown(item=test, nextitem=None)
    return True


def lines_reached(tests: Sequence[pytest.Item]) -> list[set[tuple[str, int]]]:
    reached: list[set[tuple[str, int]]] = []
    folder = str(SOURCES)

    def trace(frame: FrameType, event: str, _: object) -> Any:
        if not frame.f_code.co_filename.startswith(folder):
            return None
        reached[-1].add((frame.f_code.co_filename, frame.f_lineno))
        return trace

    sys.settrace(trace)
    for test in tests:
        reached.append(set())
        if not passes(test):
            raise RuntimeError(f"{test.nodeid} fails with nothing changed.")
    return reached


def first_failure(module: str, code: CodeType, tests: Sequence[pytest.Item], order: Sequence[int]) -> int | None:
    """Put the code in the module's place, and give the first test that fails. All do if it cannot be imported."""
    warnings.simplefilter("ignore")
    space = vars(sys.modules[f"safeopt_hil.safety.{module}"])
    before = {name: space.pop(name) for name in list(space) if not name.startswith("__")}
    try:
        exec(code, space)
    except Exception:
        return order[0]
    for name, other in sys.modules.items():
        if name.startswith(("safeopt_hil.", "tests.")) and (names := vars(other)) is not space:
            for shared in [each for each in names.keys() & before.keys() if names[each] is before[each]]:
                del names[shared]
                names.update({shared: space[shared]} if shared in space else {})
    return next((k for k in order if not passes(tests[k])), None)


def survivors_of(
    module: str, tests: Sequence[pytest.Item], reached: Sequence[set[tuple[str, int]]]
) -> tuple[int, list[str]]:
    """How many mutants a module has, and those that no test notices."""
    path = SOURCES / f"{module}.py"
    source, count, survivors = path.read_text(encoding="utf-8"), 0, []
    lines = [{line for file, line in each if file == str(path)} for each in reached]
    order = sorted(range(len(tests)), key=lambda k: (tests[k].path.stem != f"test_{module}", len(reached[k])))
    if (failed := forked(first_failure, module, compile(source, path, "exec"), tests, order)) is not None:
        raise RuntimeError(f"{tests[failed].nodeid} fails once {module} has been loaded again, with nothing changed.")
    for mutant in mutants(source, str(path)):
        count += 1
        chosen = [k for k in order if mutant.lines is None or not lines[k].isdisjoint(mutant.lines)]
        killer = forked(first_failure, module, mutant.code, tests, chosen) if chosen else None
        if killer is None:
            survivors.append(f"{module}: {mutant.change}")
        else:  # it is the likeliest to kill the next one too
            order.insert(0, order.pop(order.index(killer)))
    return count, survivors


def report(modules: Sequence[str], tests: Sequence[pytest.Item]) -> bool:
    """Print the table, and say whether the survivors are just those that are excused."""
    began_s, reached = time.monotonic(), forked(lines_reached, tests)
    unused = Counter(each for changes in EQUIVALENT.values() for each in changes if each.partition(":")[0] in modules)
    unexplained: list[str] = []
    rows = []
    print("| File | Mutants | Killed | Equivalent | Unexplained |\n| --- |" + " ---: |" * 4)
    for module in modules:
        count, survivors = survivors_of(module, tests, reached)
        left = Counter(change for change in survivors if not is_respelling(change))
        left, unused = left - unused, unused - left
        unexplained += left.elements()
        rows.append((count, count - len(survivors), len(survivors) - left.total(), left.total()))
        print(f"| {module}.py", *rows[-1], sep=" | ", end=" |\n", flush=True)
    print("| All", *map(sum, zip(*rows, strict=True)), sep=" | ", end=" |\n")
    print(f"\n{len(tests)} tests, {time.monotonic() - began_s:.0f} s.")
    for title, changes in (("Unexplained survivors", unexplained), ("Excuses that no survivor needs", unused)):
        if changes:
            print(f"\n{title}:", *(f"- `{change}`" for change in changes), sep="\n")
    return not (unexplained or unused)


class Campaign:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, modules: Sequence[str]) -> None:
        self.modules, self.passed = modules, False

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if not session.testsfailed:
            gc.freeze()
            self.passed = report(self.modules, session.items)
        return True


def _hang(*_: object) -> None:
    raise Hang


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=MODULES, help=f"any of {', '.join(MODULES)}")
    modules = parser.parse_args().modules
    if unknown := sorted(set(modules) - set(MODULES)):
        parser.error(f"safeopt_hil/safety/ has no module {unknown[0]}")
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for module in modules:
        importlib.import_module(f"safeopt_hil.safety.{module}")
    signal.signal(signal.SIGPROF, _hang)
    campaign = Campaign(modules)
    unwanted = [f"-pno:{name}" for name in ("cacheprovider", "logging", "unraisableexception", "threadexception")]
    slow = f"--ignore={TESTS / 'test_interlock_hostile.py'}"
    status = pytest.main([str(TESTS), slow, "-qqs", "--assert=plain", "--noconftest", *unwanted], plugins=[campaign])
    return int(status or not campaign.passed)


if __name__ == "__main__":
    sys.exit(main())
