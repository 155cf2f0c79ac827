"""Reading a small value whose kernel is yet to be launched. That kernel also writes it to the host's own memory."""

import time

from .._core import native, profiling
from .._core.backend import Buffer, Context
from .._core.layout import Layout
from .._core.spec import write_spec
from .dispatch import is_profiling
from .pending import evaluate
from .value import Value, lazy_value, stored_value


def launch_and_read(value: Value, layout: Layout, offset: int) -> bytes | None:
    """Store a recipe, and give the bytes of a dense view of it; or None if the device cannot send them so."""
    context: Context = value.context
    stream = context.stream
    # Where results must repeat, nothing shares a reduction's kernel.
    address = 0 if context.preferences.deterministic else stream.take_mailbox(layout.nbytes)
    if not address:
        return None
    mailbox: Buffer = Buffer.__new__(Buffer)
    mailbox.place(address, layout.nbytes, stream)
    operands = (stored_value(mailbox, context), 0), (value, offset)
    try:
        evaluate((value, lazy_value(write_spec(layout, layout, True), operands, context)))
        start = time.perf_counter() if is_profiling() else 0.0
        stream.synchronize()
    except Exception:
        stream.return_mailbox(address)  # After an interrupt it is lost instead, since a kernel may yet write it.
        raise
    data = native.bytes_at(address, layout.nbytes)
    stream.return_mailbox(address)
    if start:
        profiling.note_host_copy(layout.shape, layout.dtype.name, layout.nbytes, start)
    return data
