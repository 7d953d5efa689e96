"""Layouts: which tensors share memory, so that a node that only rearranges them moves nothing.

The output of a reshape, a slice or a transposition is a view of its input. The inputs of a
concatenation are views of its output, into which their own nodes write.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from systolica_hw.spec.errors import InputError

from ...ir import Shape, Tensor
from ...runtime.elements import per_byte
from ...runtime.memory.views import Buffer
from ..builder import WORKSPACE, buffer_at
from ..compilation import Compilation, Storage
from ..op import Op

__all__ = ["is_whole", "run", "show"]

_ViewOf = Callable[[Any], Any]


def run(work: Compilation) -> Compilation:
    """Give every tensor a storage."""
    return replace(work, storages=_Sharing(work).storages)


def show(work: Compilation) -> str:
    """The tensors that are views of others."""
    lines: list[str] = []
    for storage in dict.fromkeys(work.storages.values()):
        root = buffer_at(work.target.config, WORKSPACE, 0, storage.root.shape, storage.root.dtype)
        lines += (
            f"{tensor} lies in {storage.root.name}, from byte {view.address} by {view.strides}"
            for tensor, view in storage.views(root).items()
            if tensor is not storage.root
        )
    return "\n".join(lines) or "no tensors share memory"


def is_whole(view: Buffer, root: Tensor) -> bool:
    """Whether a view of a row-major root has all of its elements, in the same order."""
    with suppress(InputError):
        flat = view.reshape(view.size)
        return view.size == root.size and (view.size == 1 or flat.strides == (view.dtype.itemsize,))
    return False


class _Sharing:
    def __init__(self, work: Compilation) -> None:
        graph, self._config = work.graph, work.target.config
        self._outputs = set(graph.outputs)
        self._fixed = {*graph.inputs, *graph.outputs, *graph.constants}
        """These have a place of their own, which cannot be a part of another tensor's."""
        self._private = {*graph.state, *graph.updates.values(), *work.target.layouts}
        self._overwritten = {op.x for op in work.ops if op.in_place}
        self._plain = work.concessions.plain
        self._readers: dict[Tensor, list[Op]] = defaultdict(list)
        for op in work.ops:
            for tensor in op.inputs:
                self._readers[tensor].append(op)

        tensors = [*graph.inputs, *graph.constants, *graph.state]
        tensors += (tensor for op in work.ops for tensor in op.outputs)
        self.storages = {tensor: Storage.of(tensor) for tensor in tensors}
        self._views = {tensor: self._dense(tensor) for tensor in tensors}
        """Where each lies, if its storage starts at 0."""
        for op in work.ops:
            self._share_outputs(op)
            self._share_inputs(op)

    def _share_outputs(self, op: Op) -> None:
        source = op.inputs[0]
        if source in self._private and not op.in_place:
            return
        storage = self.storages[source]
        with suppress(InputError):
            for position, view in enumerate(op.views(self._views[source]) or ()):
                output = op.outputs[position]
                if self._stay_equal(op, source, output) and self._suits(output, view, storage.root):
                    storage.members[output] = source, _nth(op.views, position)
                    self.storages[output], self._views[output] = storage, view

    def _share_inputs(self, op: Op) -> None:
        output = op.outputs[0]
        if output in self._private or not op.parts(self._dense(output)):
            return
        for position, tensor in enumerate(op.inputs):
            inner, outer = self.storages[tensor], self.storages[output]
            bound = any(each in self._fixed or each in self._private for each in inner.members)
            if bound or inner is outer or not is_whole(self._views[tensor], inner.root):
                continue
            if not self._stay_equal(op, tensor, output):
                continue
            root_of = _nth(op.parts, position, inner.root.shape)
            with suppress(InputError):
                views = inner.views(root_of(self._views[output]))
                if all(self._suits(member, view, output) for member, view in views.items()):
                    outer.members |= inner.members | {inner.root: (output, root_of)}
                    self.storages |= dict.fromkeys(views, outer)
                    self._views |= views

    def _stay_equal(self, op: Op, *operands: Tensor) -> bool:
        """Whether no other node overwrites one of them, and so would change any that shares it."""
        return op.in_place or self._overwritten.isdisjoint(operands)

    def _suits(self, tensor: Tensor, view: Buffer, root: Tensor) -> bool:
        """Whether a tensor may be such a view. Kernels move and compute whole rows at a time."""
        if tensor in self._private:
            return False
        if tensor in self._outputs:
            # The host reads it as a new buffer, whose rows may have gaps between them.
            pairs = zip(view.shape, view.strides, self._dense(tensor).strides, strict=True)
            return is_whole(view, root) and all(own == usual for n, own, usual in pairs if n > 1)
        if is_whole(view, root):
            return True
        if tensor in self._plain or per_byte(tensor.dtype) > 1:
            return False
        rows = [stride for size, stride in zip(view.shape, view.strides, strict=True) if size > 1]
        return rows[-1:] in ([], [tensor.dtype.itemsize]) or self._only_rearranged(tensor)

    def _only_rearranged(self, tensor: Tensor) -> bool:
        probe = self._dense(tensor)
        return all(op.inputs == (tensor,) and op.views(probe) for op in self._readers[tensor])

    def _dense(self, tensor: Tensor) -> Buffer:
        return buffer_at(self._config, WORKSPACE, 0, tensor.shape, tensor.dtype)


def _nth(several: Callable[[Any], Any], position: int, shape: Shape | None = None) -> _ViewOf:
    def view(whole: Any) -> Any:
        part = several(whole)[position]
        return part if shape is None else part.reshape(shape)

    return view
