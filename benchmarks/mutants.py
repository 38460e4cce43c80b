"""Every small slip that could have been made in writing a module. The wording of messages is left alone."""

import ast
import copy
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

_OPERATORS: dict[type[ast.AST], list[type[ast.AST]]] = {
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
    ast.FloorDiv: [ast.Mult],
    ast.Mod: [ast.FloorDiv],
    ast.Pow: [ast.Mult],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
}
_OPPOSITES = {"max": "min", "maximum": "minimum", "argmax": "argmin", "any": "all"}
_NAMES = _OPPOSITES | {b: a for a, b in _OPPOSITES.items()}
_NAMES |= {"reversed": "list", "sorted": "list", "BaseException": "Exception"}
_STATEMENTS = (ast.Expr, ast.Assign, ast.AugAssign, ast.Delete, ast.Raise, ast.Return, ast.If, ast.While, ast.For)
_NO_CODE = ("annotation", "returns")


class Mutant(NamedTuple):
    """`lines` are those of which a test must run one to notice; None if the change takes effect on import."""

    change: str
    lines: range | None
    code: CodeType


def mutants(source: str, filename: str) -> Iterator[Mutant]:
    """Each is named by its function and by source text, so that the name outlasts edits elsewhere."""
    tree = ast.parse(source)
    for holder, key, parents in list(_places(tree, ())):
        original = holder[key]
        functions = [each.name for each in parents if isinstance(each, ast.FunctionDef)]
        statement = next(each for each in (original, *reversed(parents)) if isinstance(each, ast.stmt))
        in_call = functions and not isinstance(statement, ast.FunctionDef)
        lines = range(statement.lineno, (statement.end_lineno or 0) + 1) if in_call else None
        shown = _context(original, parents)
        before = _text(shown)
        for variant in _variants(original):
            holder[key] = ast.fix_missing_locations(ast.copy_location(variant, original))
            after, code = _text(variant if shown is original else shown), compile(tree, filename, "exec")
            holder[key] = original
            yield Mutant(": ".join([*functions[-1:], f"{before} -> {after}"]), lines, code)


def _variants(node: ast.AST) -> Iterator[ast.AST]:
    def changed(**fields: object) -> ast.AST:
        other = copy.copy(node)
        vars(other).update(fields)
        return other

    match node:
        case ast.Compare(ops=ops):
            for k, op in enumerate(ops):
                yield from (changed(ops=[*ops[:k], swap(), *ops[k + 1 :]]) for swap in _OPERATORS[type(op)])
        case ast.BinOp(op=op, left=left, right=right):
            yield from (changed(op=swap()) for swap in _OPERATORS.get(type(op), []))
            yield from map(copy.copy, (left, right))
        case ast.AugAssign(op=op):
            yield from (changed(op=swap()) for swap in _OPERATORS[type(op)])
        case ast.BoolOp(op=op, values=values):
            yield from (changed(op=swap()) for swap in _OPERATORS[type(op)])
            for rest in ([*values[:k], *values[k + 1 :]] for k in range(len(values))):
                yield changed(values=rest) if len(rest) > 1 else copy.copy(rest[0])
        case ast.UnaryOp(operand=operand):
            yield copy.copy(operand)
        case ast.IfExp(body=body, orelse=orelse):
            yield from map(copy.copy, (body, orelse))
        case ast.If():
            yield changed(test=ast.Constant(True))
        case ast.comprehension(ifs=[_, *_]):
            yield changed(ifs=[])
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=float(value)) if value:
            yield from (ast.Constant(value * 2), ast.Constant(value / 2))
        case ast.Constant(value=int(value) | float(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(value=str(value)) if " " not in value:
            yield ast.Constant(f"{value}X")
        case ast.Name(id=name) if name in _NAMES:
            yield changed(id=_NAMES[name])
        case ast.Attribute(attr=name) if name in _NAMES:
            yield changed(attr=_NAMES[name])
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=args):
            yield from map(copy.copy, args if name in ("max", "min", "maximum", "minimum", "abs") else ())
    if isinstance(node, _STATEMENTS) and _text(node) != "return None":
        yield ast.Pass()


def _places(node: ast.AST, parents: tuple[ast.AST, ...]) -> Iterator[tuple[Any, Any, tuple[ast.AST, ...]]]:
    """Where each node under this one is held, and the nodes above it."""
    parents = (*parents, node)
    for name, value in ast.iter_fields(node):
        holder, keys = (value, range(len(value))) if isinstance(value, list) else (vars(node), [name])
        for key in keys if name not in _NO_CODE else ():
            if isinstance(child := holder[key], ast.AST) and not _is_inert(child):
                yield holder, key, parents
                yield from _places(child, parents)


def _is_inert(node: ast.AST) -> bool:
    """Whether it is a message, a docstring or a type's name."""
    match node:
        case ast.JoinedStr() | ast.Expr(value=ast.Constant()):
            return True
        case ast.Assign(targets=[ast.Name(id=name)]):
            return name[0].isupper() and not name.isupper()
    return False


def _context(node: ast.AST, parents: tuple[ast.AST, ...]) -> ast.AST:
    """The node or, if it is too short to be told from others, the nearest above it that is not."""
    return next(each for each in (node, *reversed(parents)) if isinstance(each, ast.stmt) or len(_text(each)) > 11)


def _text(node: ast.AST) -> str:
    return ast.unparse(node).strip().partition("\n")[0]
