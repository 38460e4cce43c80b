"""Mutation testing of the interlock and the limits. Exits with 1 on a survivor that is not explained below.

Each mutant replaces the real module in a forked process, which then runs its tests. No file is changed.
mutmut is not used because it leaves out decorated classes and functions, which here include all of the limits.
"""

import argparse
import ast
import copy
import gc
import importlib
import os
import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType

import pytest

from tests.runs.rigs import small_study

ROOT = Path(__file__).parent.parent
MODULES = ("delivery", "trains", "limits", "interlock")
HANG_S = 3
"""Of processor time, or ten times as much of any. A mutant that makes the tests hang has been noticed by them."""
EQUIVALENT = {
    "The error is known to be over 5 uA either way, so only its sign can matter.": [
        "delivery_problem: error_ua < 0 -> error_ua <= 0",
        "delivery_problem: 0 -> 1",
        "delivery_problem: 0 -> -1",
    ],
    "Only the type checker reads it.": ["trains: if TYPE_CHECKING: -> pass"],
    "With no witnesses, the next line refuses and the firing is dropped.": ["deliver: witnesses or () -> witnesses"],
    "A function returns None anyway.": ["_attempt: return None -> pass"],
}
"""By reason, the survivors that cannot change what the program does."""

_SWAPS: dict[type[ast.AST], list[type[ast.AST]]] = {
    ast.Lt: [ast.LtE, ast.GtE],
    ast.LtE: [ast.Lt, ast.Gt],
    ast.Gt: [ast.GtE, ast.LtE],
    ast.GtE: [ast.Gt, ast.Lt],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.Is: [ast.IsNot],
    ast.IsNot: [ast.Is],
    ast.In: [ast.NotIn],
    ast.NotIn: [ast.In],
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div, ast.Add],
    ast.Div: [ast.Mult],
    ast.Pow: [ast.Mult],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
}
_NAMES = {"max": "min", "min": "max", "reversed": "list", "round": "int", "abs": "float", "BaseException": "Exception"}


@dataclass(frozen=True)
class Mutant:
    module: str
    change: str
    code: CodeType | None
    """None if only words change."""


def variants(node: ast.AST) -> Iterator[ast.AST]:
    """Each small slip that could have been made in writing this node."""

    def changed(**fields: object) -> ast.AST:
        other = copy.copy(node)
        vars(other).update(fields)
        return other

    match node:
        case ast.Compare(ops=[op, *others]):
            yield from (changed(ops=[swap(), *others]) for swap in _SWAPS[type(op)])
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op):
            yield from (changed(op=swap()) for swap in _SWAPS[type(op)])
            yield from getattr(node, "values", [])
            yield from (node.left, node.right) if isinstance(node, ast.BinOp) else ()
        case ast.UnaryOp(operand=operand):
            yield operand
        case ast.IfExp(body=body, orelse=orelse):
            yield from (body, orelse)
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(value=str(value)):
            yield ast.Constant(f"{value}X")
        case ast.Name(id=name) if name in _NAMES:
            yield changed(id=_NAMES[name])
        case ast.Call(func=ast.Name(id="max" | "min"), args=args):
            yield from args
    if isinstance(node, ast.Expr | ast.Assign | ast.AugAssign | ast.Raise | ast.Return | ast.If | ast.While | ast.For):
        yield ast.Pass()


def _places(node: ast.AST, scope: str) -> Iterator[tuple[list[ast.AST] | dict[str, ast.AST], object, str]]:
    """Where each node under this one is held, and in which function. Annotations and docstrings are no code."""
    scope = getattr(node, "name", scope) if isinstance(node, ast.FunctionDef | ast.ClassDef) else scope
    for name, value in ast.iter_fields(node):
        holder, keys = (value, range(len(value))) if isinstance(value, list) else (vars(node), [name])
        for key in keys if name not in ("annotation", "returns", "format_spec") else ():
            child = holder[key]
            if isinstance(child, ast.AST) and not (
                isinstance(child, ast.Expr) and isinstance(child.value, ast.Constant)
            ):
                yield holder, key, scope
                yield from _places(child, scope)


def mutants(module: str) -> Iterator[Mutant]:
    path = ROOT / "safeopt_hil" / "safety" / f"{module}.py"
    tree = ast.parse(path.read_text(encoding="utf-8"))
    in_text = {id(part) for node in ast.walk(tree) if isinstance(node, ast.JoinedStr) for part in node.values}
    for holder, key, scope in list(_places(tree, module)):
        original = holder[key]
        words = isinstance(original, ast.Constant) and (id(original) in in_text or " " in str(original.value))
        for variant in variants(original):
            holder[key] = variant
            code = None if words else compile(ast.fix_missing_locations(tree), str(path), "exec")
            holder[key] = original
            before, after = (ast.unparse(each).splitlines()[0] for each in (original, variant))
            yield Mutant(module, f"{scope}: {before} -> {after}", code)


def _install(module: str, code: CodeType) -> None:
    """Run the mutant in the module's place, and hand what it defines to all that had imported the original."""
    space = vars(sys.modules[f"safeopt_hil.safety.{module}"])
    before = dict(space)
    for name in [name for name in space if not name.startswith("__")]:
        del space[name]
    exec(code, space)
    for other in [vars(each) for name, each in sys.modules.items() if name.startswith("safeopt_")]:
        other |= {name: new for name, new in space.items() if name in other and other[name] is before.get(name)}


def _test(module: str, code: CodeType) -> int:
    try:
        _install(module, code)
    except Exception:
        return pytest.ExitCode.TESTS_FAILED
    files = [str(ROOT / "tests" / "safety" / f"test_{name}.py") for name in dict.fromkeys([module, "interlock"])]
    return pytest.main([*files, "-xq", "--tb=no", "--assert=plain", "-pno:cacheprovider"])


def survives(mutant: Mutant) -> bool:
    """Raises if the tests could not be run: that is no kill."""
    assert mutant.code is not None
    if (child := os.fork()) == 0:
        status = int(pytest.ExitCode.INTERNAL_ERROR)
        try:
            for stream in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
            signal.setitimer(signal.ITIMER_PROF, HANG_S)
            signal.alarm(10 * HANG_S)
            status = _test(mutant.module, mutant.code)
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    noticed = (pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.INTERRUPTED, -signal.SIGALRM, -signal.SIGPROF)
    if status and status not in noticed:
        raise RuntimeError(f"The tests ended with status {status} on {mutant.change}.")
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("modules", nargs="*", default=MODULES, help=f"any of {', '.join(MODULES)}")
    modules = parser.parse_args().modules
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for name in ("hypothesis", "safeopt_hil.safety.interlock"):  # once, and not in every fork
        importlib.import_module(name)
    small_study()
    gc.freeze()
    path = ROOT / "safeopt_hil" / "safety" / "limits.py"
    if not survives(Mutant("limits", "no change", compile(path.read_text(encoding="utf-8"), str(path), "exec"))):
        raise RuntimeError("The tests fail, or take too long, with nothing changed.")
    reasons = {change: reason for reason, changes in EQUIVALENT.items() for change in changes}
    survivors: dict[str | None, list[str]] = defaultdict(list)
    print("| File | Mutants | Killed | Only wording | Equivalent | Unexplained |\n| --- |" + " ---: |" * 5)
    for module in modules:
        fates: Counter[str] = Counter()
        for mutant in mutants(module):
            if mutant.code is None:
                fates["wording"] += 1
            elif survives(mutant):
                survivors[reason := reasons.get(mutant.change)].append(mutant.change)
                fates["equivalent" if reason else "unexplained"] += 1
            else:
                fates["killed"] += 1
        counts = " | ".join(str(fates[fate]) for fate in ("killed", "wording", "equivalent", "unexplained"))
        print(f"| {module}.py | {fates.total()} | {counts} |", flush=True)
    for reason, changes in survivors.items():
        print(f"\n{reason or 'UNEXPLAINED'}", *(f"- `{change}`" for change in changes), sep="\n")
    return int(None in survivors)


if __name__ == "__main__":
    sys.exit(main())
