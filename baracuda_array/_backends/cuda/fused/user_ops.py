"""The source of the scalar ops that users define.

Each op has a namespace for each dtype, at the top of the kernel. There it sees neither the kernel's macros nor another
op's names, so what compiles in `check` compiles in every fused kernel.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence

from ...._core import dtypes
from ...._core.dtypes import DType
from ...._core.scalar_ops import ScalarOp
from ..runtime import compiler, kernel
from ..runtime.compiler import CompileError, own_lines
from ..runtime.driver import Driver
from ..runtime.kernel import C_TYPES


def _types(op: ScalarOp, dtype: DType) -> tuple[DType, DType]:
    """What the user's code takes and gives. A half-precision result is rounded afterwards, from the widest float."""
    taken, result = dtypes.compute_dtype(dtype), op.rule(dtype)[1]
    return taken, dtypes.float64 if result in dtypes.HALVES and taken is dtypes.float64 else dtypes.compute_dtype(
        result
    )


def _namespace(op: ScalarOp, dtype: DType) -> str:
    return "baracuda_" + hashlib.sha256(repr((op.name, op.user_code, _types(op, dtype))).encode()).hexdigest()[:24]


def _is_complex(op: ScalarOp, dtype: DType) -> bool:
    return "c" in map(dtypes.kind, _types(op, dtype))


def _private_macros(text: str) -> dict[str, str]:
    """The macros that the user's text sets, and those of ours whose names it uses, each with our definition if any.

    NVRTC has no `#pragma push_macro`, so ours are restored by repeating them.
    """
    visible = b"".join(compiler.headers()[f"{name}.cuh"] for name in ("types", "math", "complex")).decode()
    ours = {found[1]: found[0] for found in re.finditer(r"#define (\w+)(?:.*\\\n)*.*\n", visible)}
    names = {*re.findall(r"#\s*(?:define|undef)\s+(\w+)", text), *(ours.keys() & re.findall(r"\w+", text))}
    return {name: ours.get(name, "") for name in sorted(names)}


def _definition(op: ScalarOp, dtype: DType) -> str:
    assert op.user_code is not None
    arguments, expression, source = op.user_code
    taken, given = ("bool" if item is dtypes.bool_ else f"::{C_TYPES[item]}" for item in _types(op, dtype))
    macros = _private_macros(" ".join([*arguments, expression, source]))
    parameters = ", ".join(f"{taken} {name}" for name in arguments)
    return "".join([
        f'#include "{"complex" if _is_complex(op, dtype) else "math"}.cuh"\n',
        *(f"#undef {name}\n" for name in macros),
        f"namespace {_namespace(op, dtype)} {{\ntypedef {taken} T;\ntypedef {given} Result;\n",
        own_lines(f"{op.name}.source", source),
        f"__device__ __forceinline__ {given} baracuda_apply\n",
        own_lines(f"{op.name}.arguments", f"({parameters}) {{ return ("),
        own_lines(f"{op.name}.cuda", expression),
        ');\n#line 1 "kernel.cu"\n}}\n',
        *(f"#undef {name}\n{ours}" for name, ours in macros.items()),
        "\n",
    ])  # fmt: skip


def definitions(uses: Iterable[tuple[ScalarOp, DType]]) -> str:
    """The start of a kernel that applies these ops to these dtypes. Real ones come before the complex header."""
    return "".join(dict.fromkeys(_definition(*use) for use in sorted(uses, key=lambda use: _is_complex(*use))))


def call(op: ScalarOp, dtype: DType, args: Sequence[str]) -> str:
    """The expression that applies `op` to values of `dtype`."""
    widened = ", ".join(f"widen({arg})" for arg in args)
    return f"cast<{C_TYPES[op.rule(dtype)[1]]}>({_namespace(op, dtype)}::baracuda_apply({widened}))"


def check(driver: Driver, op: ScalarOp, dtype: DType) -> None:
    """Compile the op alone, and raise CompileError against the user's lines."""
    assert op.user_code is not None
    count = len(op.user_code.arguments)
    # Twice, as an unrolled kernel has it: a label in inline PTX is an error only then.
    uses = "".join(
        f"  a.y[{n}] = {call(op, dtype, [f'a.x[{n * count + i}]' for i in range(count)])};\n" for n in (0, 1)
    )
    source = (
        f"{definitions([(op, dtype)])}struct Args {{ const {C_TYPES[dtype]}* x; {C_TYPES[op.rule(dtype)[1]]}* y; }};\n"
        f'extern "C" __global__ void __launch_bounds__(32) check(Args a) {{\n{uses}}}\n'
    )
    try:
        kernel.load(driver, f"check.{op.name}", source)
    except CompileError as error:
        raise compiler.rejection(f"{op.name}: it does not compile for {dtype}", error) from None
