"""What a kernel's source shows about which of its parameters are free to change."""

import ast
from collections.abc import Iterator

from tilewright._capture.access import Access, last_name

_ACROSS_A_TILE = {
    *("sum", "max", "min", "argmax", "argmin", "reduce", "xor_sum", "reduce_or", "dot"),
    *("dot_scaled", "softmax", "histogram"),
}
_ORDER_MATTERS = {
    *("cumsum", "cumprod", "associative_scan", "sort", "topk", "flip", "gather", "reshape"),
    *("view", "interleave", "split", "join", "num_programs"),
}


def has_loops(access: Access) -> bool:
    """Without one, `num_stages` changes nothing."""
    return not access.followed or any(isinstance(n, ast.For | ast.While) for n in access.nodes())


def knows_its_warps(access: Access) -> bool:
    names = access.words() | {argument.arg for argument in access.tree.args.args}
    lowered = [name.lower() for name in names]
    # Assembly may name lanes and warps.
    texts = [str(n.value) for n in access.nodes() if isinstance(n, ast.Constant)]
    return any("%tid" in text or "%warpid" in text for text in texts) or any(
        name.endswith(("warps", "num_threads", "n_threads")) or "warp_specialize" in name
        for name in lowered
    )


def reads_addresses(access: Access) -> bool:
    """Whether it may turn integers into pointers."""
    return not access.words().isdisjoint({"pointer_type", "pi32_t"})


def is_masked(access: Access) -> bool:
    """Whether every access of a tile checks its bounds, so that a larger tile stays in them."""
    tiles = _tile_variables(access)
    for call in _calls(access.nodes()):
        name = last_name(call.func)
        if name not in ("load", "store") and not name.startswith("atomic_"):
            continue
        words = {keyword.arg for keyword in call.keywords}
        guarded = words & {"mask", "boundary_check"} or len(call.args) > 1 + (name != "load")
        # A descriptor, which takes a list of offsets, checks bounds itself.
        has_pointer = call.args and not isinstance(call.args[0], ast.List | ast.Tuple)
        if not guarded and has_pointer and _mentions(call.args[0], tiles):
            return False
    return True


def _tile_variables(access: Access) -> set[str]:
    tiles = {"arange", "make_block_ptr"}
    tiles |= {argument.arg for helper in access.helpers for argument in helper.args.args}
    assignments = [n for n in access.nodes() if isinstance(n, ast.Assign | ast.AugAssign)]
    size = 0
    while size < (size := len(tiles)):
        for node in assignments:
            if _mentions(node.value, tiles):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                tiles |= {n.id for t in targets for n in ast.walk(t) if isinstance(n, ast.Name)}
    return tiles


def _mentions(node: ast.AST, names: set[str]) -> bool:
    return any(last_name(one) in names for one in ast.walk(node))


def _calls(nodes: Iterator[ast.AST]) -> list[ast.Call]:
    return [node for node in nodes if isinstance(node, ast.Call)]


def is_free_block(access: Access, name: str, grid_reads_it: bool) -> bool:
    """Whether the parameter only says how many elements are handled at once.

    That is evident in two forms, both with masks. Programs take a block each, the grid's function
    reads the size, and nothing is combined within a block. Or a loop steps by it, and combines
    nothing until it has ended. A result for each block would tie a buffer to the size.
    """
    nodes = [node for statement in access.tree.body for node in ast.walk(statement)]
    parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == name]
    roles = {_role(use, parents, nodes) for use in uses}
    words = access.words()
    if not access.followed or not is_masked(access) or words & _ORDER_MATTERS:
        return False
    if any(word.startswith("atomic_") for word in words):
        return False
    if roles - {"shape"} == {"range", "start"}:
        return grid_reads_it and not _combines(access.nodes())
    if roles - {"shape"} == {"range", "step"} and not grid_reads_it:
        loops = [node for node in nodes if isinstance(node, ast.For)]
        inside = (one for part in (*loops, *access.helpers) for one in ast.walk(part))
        return not _combines(inside)
    return False


def _combines(nodes: Iterator[ast.AST]) -> bool:
    """Python's own `max` and `min` take scalars."""
    called = [call.func for call in _calls(nodes)]
    return any(isinstance(f, ast.Attribute) and f.attr in _ACROSS_A_TILE for f in called)


def _role(use: ast.Name, parents: dict[ast.AST, ast.AST], nodes: list[ast.AST]) -> str:
    parent = parents[use]
    if isinstance(parent, ast.Tuple | ast.List):
        called = last_name(getattr(parents[parent], "func", parent))
        return "shape" if called in ("zeros", "full") else ""
    if isinstance(parent, ast.Call):
        called = last_name(parent.func)
        if called == "arange" and parent.args[1:] == [use] and ast.unparse(parent.args[0]) == "0":
            return "range"
        return "step" if called.endswith("range") and parent.args[2:] == [use] else ""
    if other := _factor(use, parents):
        other = _uncast(other)
        if _is_program_id(other):
            same = [node for node in nodes if _is_program_id(node) and _axis(node) == _axis(other)]
            return "start" if all(_scaled_by(one, use.id, parents) for one in same) else ""
        if isinstance(other, ast.Name) and _only_starts(other.id, use.id, parents, nodes):
            return "start"
    return ""


def _only_starts(
    variable: str, block: str, parents: dict[ast.AST, ast.AST], nodes: list[ast.AST]
) -> bool:
    """Whether the variable is a program's number, and is only ever multiplied by the block."""
    named = [node for node in nodes if isinstance(node, ast.Name) and node.id == variable]
    stores = [parents[node] for node in named if isinstance(node.ctx, ast.Store)]
    if len(stores) != 1 or not isinstance(stores[0], ast.Assign):
        return False
    if not _is_program_id(source := _uncast(stores[0].value)):
        return False
    if sum(_is_program_id(node) and _axis(node) == _axis(source) for node in nodes) > 1:
        return False
    return all(_scaled_by(one, block, parents) for one in named if isinstance(one.ctx, ast.Load))


def _scaled_by(node: ast.AST, block: str, parents: dict[ast.AST, ast.AST]) -> bool:
    if last_name(parents[node]) == "to":
        node = parents[parents[node]]
    other = _factor(node, parents)
    return isinstance(other, ast.Name) and other.id == block


def _factor(node: ast.AST, parents: dict[ast.AST, ast.AST]) -> ast.AST | None:
    parent = parents[node]
    if isinstance(parent, ast.BinOp) and isinstance(parent.op, ast.Mult):
        return parent.left if parent.right is node else parent.right
    return None


def _uncast(node: ast.AST) -> ast.AST:
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        return node.func.value if node.func.attr == "to" else node
    return node


def _is_program_id(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and last_name(node.func) == "program_id"


def _axis(call: ast.AST) -> str:
    return ast.unparse(call).rpartition("(")[2].removeprefix("axis=")
