"""What recipes are built from, and where to cut one that has grown too large."""

from collections.abc import Iterable

from .._core.backend import COST_LIMIT, Buffer
from .._core.layout import Layout
from .._core.native import Int
from .._core.spec import Kind
from .._fusion.materialize import FORMULA_STEPS
from .launch import lock
from .value import Value, next_visit

#: A recipe that has been counted costs this many times less, but for the memory that it alone holds. In a loop that
#: shares operands, costs double with every few ops, and counting again would take most of the host's time.
RECOUNT_DISCOUNT: Int = 16
#: A formula on this many elements waits beyond the cost limit, since each cut would be another pass over memory. It may
#: grow to this many instructions, about as many as an unrolled kernel has, so it takes no longer to compile.
FORMULA_SIZE, FORMULA_WORK = 1 << 18, 1600
#: A number that is made from many sums waits too, up to so many recipes and so long a chain of them, if the ops on each
#: array are at most so deep.
_MOST_IN_TOTAL: Int = 1024
_DEEPEST_TOTAL: Int = 104
_DEEPEST_TERM: Int = 4
_MAP = Kind.MAP
_IOTA = Kind.IOTA
_REDUCE = Kind.REDUCE


def ancestry(values: Iterable[Value]) -> tuple[list[Value], list[Value]]:
    """The recipes that `values` are built from, each after its operands, and the stored values that those read."""
    recipes: list[Value] = []
    leaves: list[Value] = []
    with lock:
        visit: Int = next_visit()
        for value in values:
            _visit(value, visit, recipes, leaves)
    return recipes, leaves


def _visit(value: Value, visit: Int, recipes: list[Value], leaves: list[Value]) -> None:
    if value.visit == visit:
        return
    value.visit = visit
    if value.buffer is not None:
        leaves.append(value)
        return
    for source, offset in value.operands:
        if offset is not None:
            _visit(source, visit, recipes, leaves)
    recipes.append(value)


def unowned(leaves: list[Value]) -> list[Value]:
    """The stored values that only recipes keep alive."""
    return [leaf for leaf in leaves if leaf.owner() is None]


def updates_among(recipes: list[Value]) -> list[Value]:
    """The live maps that each stand in for an array which has gone, as `x` does after `x -= y`. Needs the lock."""
    found: list[Value] = []
    recipe: Value
    for recipe in recipes:
        is_named: bool = recipe.spec.kind is _MAP and not recipe.shared and recipe.owner() is not None
        if is_named and _reads_unowned(recipe, recipe.spec.layout, next_visit()):
            found.append(recipe)
    return found


def _reads_unowned(recipe: Value, result: Layout, visit: Int) -> bool:
    recipe.visit = visit
    for item, offset in recipe.operands:
        if offset is not None:
            source: Value = item
            buffer: Buffer | None = source.buffer
            if buffer is not None:
                if buffer.nbytes >= result.nbytes and source.owner() is None:
                    return True
                continue
            is_new: bool = source.visit != visit and source.spec.layout.size == result.size
            if is_new and _reads_unowned(source, result, visit):
                return True
    return False


def find_pivot(value: Value, limit: Int, early: bool) -> Value | None:
    """A cost counts shared operands again and again. Count properly, and past `limit` give the value to launch.

    An `early` cut launches only part of the recipe. Needs the lock.
    """
    recipes: list[Value] = []
    leaves: list[Value] = []
    _visit(value, next_visit(), recipes, leaves)
    held: Int = 0
    shared: Int = len(recipes)
    leaf: Value
    for leaf in leaves:
        if leaf.owner() is None:
            held += leaf.cost
        else:
            shared += leaf.cost
    total: Value | None = None
    if recipes and len(recipes) + held > limit:
        total = _total_among(recipes) if held <= limit // 2 else None
        if total is not None:
            if total is not value or total.note >= _DEEPEST_TOTAL or len(recipes) > _MOST_IN_TOTAL:
                return total
        elif held > limit // 2 or not _is_formula(recipes):
            return _halfway(recipes) if early and held < len(recipes) else value
    cost: Int = held + shared // RECOUNT_DISCOUNT
    recipe: Value
    for recipe in recipes:
        recipe.cost = min(recipe.cost, cost)
    if total is not None:
        total.cost = max(total.cost, COST_LIMIT * 3 // 4)  # Its chain is then measured again after a few more terms.
    return None


def _is_formula(recipes: list[Value]) -> bool:
    """Whether the last of `recipes` comes from large elementwise ops that one kernel can hold.

    A loop's ops form a long chain. That is cut as usual, which also bounds the recursion of the walk.
    """
    recipe: Value = recipes[-1]
    if recipe.depth >= COST_LIMIT // 2 or len(recipes) > FORMULA_STEPS - COST_LIMIT:
        return False
    size: Int = 0
    work: Int = 0
    for recipe in recipes[:-1]:
        if recipe.spec.kind is _MAP:
            size, work = max(size, recipe.spec.layout.size), work + recipe.spec.op.cost
        elif recipe.spec.kind is not _IOTA:
            return False
    return size >= FORMULA_SIZE and work <= FORMULA_WORK


def _total_among(recipes: list[Value]) -> Value | None:
    """A number that most of `recipes` go into, if it is made from the sums of many arrays, as a global norm is.

    One table can launch those sums, so such a number waits until arrays are made from it, or until its chain of ops is
    too long. That length is its `note`.
    """
    total: Value = recipes[0]
    recipe: Value
    for recipe in recipes:
        recipe.note = 0
        for item, offset in recipe.operands:
            if offset is not None:
                source: Value = item
                if source.buffer is None:
                    recipe.note = max(recipe.note, source.note + 1)
        if recipe.spec.layout.size == 1 and (recipe.note >= total.note or total.spec.layout.size > 1):
            total = recipe
    if total.spec.layout.size > 1:
        return None
    parts: list[Value] = []
    leaves: list[Value] = []
    _visit(total, next_visit(), parts, leaves)
    sums: Int = 0
    for recipe in parts:
        if recipe.spec.layout.size == 1:
            sums += recipe.spec.kind is _REDUCE
        elif recipe.spec.kind is not _MAP or recipe.note >= _DEEPEST_TERM:
            return None
    is_total: bool = len(leaves) >= sums and len(recipes) <= 2 * len(parts) <= 4 * _DEEPEST_TERM * sums
    return total if is_total else None


def _halfway(recipes: list[Value]) -> Value:
    """The earliest live recipe that has half of them behind it.

    In a loop that is the state after the last whole iteration. Cutting there, and not wherever the limit fell,
    makes the pieces alike, so they share their kernels.
    """
    position: Int
    # No recipe has a later one behind it.
    for position in range(max(len(recipes) - 1, 0) // 2, len(recipes)):
        recipe: Value = recipes[position]
        if recipe.owner() is not None and 2 * _count(recipe, next_visit()) >= len(recipes):
            return recipe
    return recipes[-1]


def _count(recipe: Value, visit: Int) -> Int:
    """The number of recipes behind a value, with itself."""
    if recipe.buffer is not None or recipe.visit == visit:
        return 0
    recipe.visit = visit
    total: Int = 1
    for source, offset in recipe.operands:
        if offset is not None:
            total += _count(source, visit)
    return total


def with_companions(pivot: Value, live: list[Value]) -> list[Value]:
    """`pivot`, and the other live values that would otherwise compute its temporaries again. Needs the lock."""
    recipes: list[Value] = []
    _visit(pivot, next_visit(), recipes, [])
    if recipes and pivot.spec.layout.size == 1 and _total_among(recipes) is pivot:
        return [pivot]  # Its temporaries are cheap, and all the arrays that it scales would be stored for them.
    visit: Int = next_visit()
    recipe: Value
    for recipe in recipes:
        if recipe.owner() is None:
            recipe.visit, recipe.note = visit, True
    pivot.visit, pivot.note = visit, pivot.owner() is None
    chosen = [pivot]
    for recipe in live:
        if recipe.context is pivot.context:
            _is_tainted(recipe, visit, chosen)
    return chosen


def _is_tainted(value: Value, visit: Int, chosen: list[Value]) -> bool:
    """Whether a value is a temporary that needs one of the pivot's. A live one that does is chosen."""
    if value.buffer is not None:
        return False
    if value.visit != visit:
        found: bool = False
        for source, offset in value.operands:
            found = (offset is not None and _is_tainted(source, visit, chosen)) or found
        is_live: bool = value.owner() is not None
        if found and is_live:
            chosen.append(value)
        value.visit, value.note = visit, found and not is_live
    return value.note != 0
