"""The algorithm for non-maximum suppression."""

from collections.abc import Sequence
from typing import Any

from ..._backends.cuda.runtime import kernel
from ..._backends.cuda.runtime.driver import Driver, Geometry
from ..._backends.cuda.runtime.kernel import Arguments, ceil_div
from ..._core import dtypes
from ..._core.preferences import Preferences
from ..._planning.plan import Algorithm, Executable, Plan, Precision
from .descriptor import NmsDescriptor

#: The boxes that one launch decides: a thread for each, with its overlaps in registers.
PANEL = 1024


def _by_panels(driver: Driver, problem: NmsDescriptor, preferences: Preferences) -> Plan:
    dtype, count, strides, group_dtype, group_stride = problem
    real, group, sku = dtypes.compute_dtype(dtype), dtypes.int32 if group_dtype is None else group_dtype, "nms.panels"

    def prepare() -> Executable:
        reach = count * max(abs(strides[0]), abs(group_stride), 1) + 4 * abs(strides[1])
        arguments = Arguments.of(problem.operands, reach)
        arguments.workspace()
        arguments.scalar("start", dtypes.int64)
        arguments.indices(count=count, box_strides=strides, group_stride=group_stride)
        lines = kernel.typedefs(Real=real, Coordinate=dtype, Group=group)
        source = kernel.source(
            "nms/nms", arguments, [dtype], {"PANEL": PANEL, "GROUPED": group_dtype is not None}, lines
        )
        arrange, suppress = (
            kernel.executable(driver, sku, source, arguments, [Geometry(entry, (blocks, 1), PANEL)]).run
            for entry, blocks in (
                ("arrange_boxes", ceil_div(count, PANEL)),
                ("suppress_panel", min(ceil_div(count, 32), driver.multiprocessors)),
            )
        )
        starts = [dtypes.encode(start, dtypes.int64, "nms") for start in range(0, count, PANEL)]

        def run(stream: int, operands: Sequence[Any]) -> None:
            arrange(stream, (*operands, starts[0]))
            for start in starts:
                suppress(stream, (*operands, start))

        return Executable(run, source)

    workspace = 4 * PANEL * (PANEL // 32 + 1) + 16 + count * (4 * real.itemsize + group.itemsize)
    return Plan(sku, Precision.exact(real), prepare, workspace)


ALGORITHMS = (
    Algorithm(
        "nms_panels", "bespoke", _by_panels,
        "A panel of boxes in each launch: all blocks compare them with those kept so far, and the last decides.",
    ),
)  # fmt: skip
