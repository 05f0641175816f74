"""CUDA graphs on the pretend card."""

import itertools
import threading
import weakref
from dataclasses import dataclass

import torch

from tests.support.pretend_gpu.tensor import GpuTensor, leaves, mapped, unwrapped


class Pool:
    """Graphs that share a pool overwrite each other's results."""

    def __init__(self):
        self.graphs, self.used = weakref.WeakSet(), False
        self.replaying = threading.Lock()


@dataclass(frozen=True)
class _Slot:
    """Stands for a tensor that was made during a capture."""

    number: int


class Graph:
    """A list of kernels. Replaying it runs no Python of the program's, as with a real one."""

    _numbers = itertools.count()

    def begin(self, card, pool):
        if pool.used and not pool.graphs:
            raise RuntimeError("the pool was released with its last graph")
        self._card, self.pool = card, pool
        self._steps, self._made = [], weakref.WeakValueDictionary()
        pool.graphs.add(self)
        pool.used = True

    def record(self, op, args, kwargs, result):
        def operand(one):
            made_here = isinstance(one, GpuTensor) and one.slot in self._made
            return one.slot if made_here else unwrapped(one)

        operands = mapped(operand, args)
        slots = []
        for one in leaves([result]):
            if isinstance(one, GpuTensor) and one.slot not in self._made:
                one.slot = _Slot(next(self._numbers))
                self._made[one.slot] = one
                weakref.finalize(one, self._steps.append, one.slot)  # a replay frees it here too
            slots.append(getattr(one, "slot", None))
        self._steps.append((op, operands, kwargs, slots))

    def end(self):
        self._steps = list(self._steps)
        self._spoil()  # a capture computes nothing

    @property
    def batch(self):
        """The first dimension of its first input."""
        operands = (one for step in self._steps if isinstance(step, tuple) for one in step[1])
        return len(next(one for one in operands if isinstance(one, torch.Tensor)))

    def replay(self):
        card, values = self._card, {}
        card._call("replay")
        if self.pool.replaying.locked():
            card.faults.append("two replays at once in one pool")
        with self.pool.replaying, torch._C._DisableTorchDispatch(), torch.inference_mode():
            for graph in self.pool.graphs:
                graph._spoil()
            for step in self._steps:
                if isinstance(step, _Slot):
                    del values[step]
                    continue
                op, operands, kwargs, slots = step
                args = mapped(lambda one: values[one] if isinstance(one, _Slot) else one, operands)
                values.update(zip(slots, leaves([card.compute(op, args, kwargs)]), strict=True))
            for slot, tensor in self._made.items():
                tensor.on_cpu.copy_(values[slot])

    def _spoil(self):
        with torch._C._DisableTorchDispatch(), torch.inference_mode():
            for tensor in self._made.values():
                tensor.on_cpu.fill_(torch.nan if tensor.is_floating_point() else 0)
