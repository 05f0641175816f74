"""The pretend card itself: its kernels, memory, streams and failures."""

import threading
import weakref
from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import patch

import torch
from torch.nn import functional as F
from torch.utils._python_dispatch import (
    TorchDispatchMode,
    return_and_correct_aliasing,
)

from tests.support.pretend_gpu.graphs import Graph, Pool
from tests.support.pretend_gpu.substitutes import attention, backward, export, load
from tests.support.pretend_gpu.tensor import GpuTensor, leaves, mapped, unwrapped

NAME = "Pretend GPU"

_COPIES = {"_to_copy", "copy_"}
_READ_BY_HOST = {"_local_scalar_dense", "equal", "masked_select", "nonzero", "_unique2"}
_TAKE_HOST_INDICES = {"index", "index_put", "index_put_", "_index_put_impl_"}
# Under inference mode these arrive whole, though they hide a copy or a read by the host.
_DECOMPOSED = {"to", "type_as", "item", "is_nonzero", "contiguous", "reshape", "flatten"}
_ACCUMULATE_IN_FLOAT32 = {
    *("addmm", "baddbmm", "bmm", "linear", "matmul", "mm"),
    *("avg_pool2d", "conv2d", "conv_transpose2d", "convolution", "convolution_backward"),
}


def unavailable():
    """Why the pretend card cannot be used here, or None."""
    if not torch.backends.cuda.is_built():
        return "the pretend card needs a build of torch with CUDA"
    return "a real GPU is here" if torch.cuda.is_available() else None


def out_of_memory():
    return torch.OutOfMemoryError("CUDA out of memory")


def fatal_error():
    """After this one, as after a real one, every call fails until the process ends."""
    return torch.AcceleratorError("CUDA error: an illegal memory access was encountered")


class PretendGpu:
    """The card's state. `installed` makes torch find it."""

    def __init__(self):
        self.capacity, self.memory_fraction = 8 << 30, 1.0
        self.has_bfloat16 = True
        self.allocated = self.peak = 0
        self.calls = 0
        """Kernels, copies and graph replays so far."""
        self.before_call = lambda name: None
        """Gets the name of each call, and may raise its error."""
        self.after_call = lambda name, values: values
        """Gets each tensor that a kernel computes, and may spoil it."""
        self.graphs = []
        """A weak reference to each graph that was captured."""
        self.faults = []
        """What would have aborted the process or corrupted a result, with no exception."""
        self._fatal = self._capturing = None
        self._storages, self._pinned = set(), set()
        self._thread, self._counting = threading.local(), threading.RLock()

    def fail(self, error, *, after):
        """Raise ``error()`` once, when so many more calls have succeeded."""
        due = self.calls + after + 1

        def before_call(name):
            if self.calls == due:
                raise error()

        self.before_call = before_call

    def refuse(self, part, error):
        """Raise ``error()`` in every call that has ``part`` in its name."""

        def before_call(name):
            if part in name:
                raise error()

        self.before_call = before_call

    @contextmanager
    def installed(self):
        start = threading.Thread.start

        def start_with_card(thread):
            thread.run = self._in_this_thread()(thread.run)
            start(thread)

        # With no driver, this gives torch a CUDA device guard that does nothing.
        torch._C._ensureCUDADeviceGuardSet()
        with ExitStack() as stack:
            for replacement in (
                patch.object(GpuTensor, "card", self),
                patch.multiple(torch.cuda, **self._cuda_module()),
                patch.object(torch.accelerator, "current_stream", self._current_stream),
                patch.object(F, "scaled_dot_product_attention", attention),
                patch.object(torch.onnx, "export", export),
                patch.object(torch.autograd, "backward", backward),
                patch.object(torch, "load", load),
                patch.object(threading.Thread, "start", start_with_card),
                # A module's parameters change their class when they move.
                patch.object(torch.__future__, "_overwrite_module_params_on_conversion", True),
                torch.backends.cudnn.flags(enabled=False),
                self._in_this_thread(),
            ):
                stack.enter_context(replacement)
            yield self

    @contextmanager
    def _in_this_thread(self):
        lifted = torch._C._only_lift_cpu_tensors()
        torch._C._set_only_lift_cpu_tensors(True)  # torch.tensor then copies from the CPU
        try:
            with _Interceptor():
                yield
        finally:
            torch._C._set_only_lift_cpu_tensors(lifted)

    def _cuda_module(self):
        def constant(value):
            return lambda *_, **__: value

        def limit_memory(fraction, device=None):
            self.memory_fraction = fraction

        def reset_peak(device=None):
            self.peak = self.allocated

        def whole_device(name):
            def call(device=None):
                if self._capturing is not None:
                    self.faults.append(f"{name} during a graph capture")
                self._call(name)

            return call

        return {
            **dict.fromkeys(("is_available", "is_initialized"), constant(True)),
            **dict.fromkeys(("_lazy_init", "manual_seed_all", "set_device"), constant(None)),
            "device": type("device", (nullcontext,), {}),
            "device_count": constant(1),
            "current_device": constant(0),
            "get_device_name": constant(NAME),
            "get_device_capability": constant((8, 6)),
            "is_bf16_supported": lambda including_emulation=True: (
                including_emulation or self.has_bfloat16
            ),
            "mem_get_info": lambda device=None: (self.capacity - self.allocated, self.capacity),
            "memory_allocated": lambda device=None: self.allocated,
            "max_memory_allocated": lambda device=None: self.peak,
            "max_memory_reserved": lambda device=None: self.peak,
            "reset_peak_memory_stats": reset_peak,
            "get_per_process_memory_fraction": lambda device=None: self.memory_fraction,
            "set_per_process_memory_fraction": limit_memory,
            "empty_cache": whole_device("empty_cache"),
            "synchronize": whole_device("synchronize"),
            "Stream": _Stream,
            "stream": self._on_stream,
            "current_stream": self._current_stream,
            "CUDAGraph": Graph,
            "graph": self._capture,
            "graph_pool_handle": Pool,
            "is_current_stream_capturing": lambda: self._graph() is not None,
        }

    def _current_stream(self, device=None):
        return getattr(self._thread, "stream", DEFAULT_STREAM)

    @contextmanager
    def _on_stream(self, stream):
        before, self._thread.stream = self._current_stream(), stream
        try:
            yield
        finally:
            self._thread.stream = before

    def _graph(self):
        """The graph that this thread is capturing."""
        return getattr(self._thread, "graph", None)

    @contextmanager
    def _capture(self, graph, pool=None, stream=None, capture_error_mode="global"):
        if self._capturing is not None:
            self.faults.append("two graph captures at once")
        self._call("capture")
        before, self._thread.stream = self._current_stream(), stream or _Stream()
        graph.begin(self, pool or Pool())
        self._capturing = self._thread.graph = graph
        try:
            yield
        finally:
            self._capturing = self._thread.graph = None
        self._thread.stream = before  # torch does not get this far when a capture is spoilt
        graph.end()
        self.graphs.append(weakref.ref(graph))

    def _call(self, name):
        if self._fatal:
            raise torch.AcceleratorError(self._fatal)
        self.calls += 1
        try:
            self.before_call(name)
        except torch.AcceleratorError as error:
            self._fatal = str(error)
            raise

    def dispatch(self, op, args, kwargs):
        name, arguments = op.overloadpacket.__name__, leaves([args, [*kwargs.values()]])
        target = next((one for one in arguments if isinstance(one, torch.device)), None)
        on_card = [one for one in arguments if isinstance(one, GpuTensor)]
        if not on_card and (target is None or target.type != "cuda"):
            if not kwargs.get("pin_memory"):
                return op(*args, **kwargs)
            self._call("pin_memory")
            return self._pin(op(*args, **{**kwargs, "pin_memory": False}))
        if name in _DECOMPOSED:
            with _Interceptor():
                if (result := op.decompose(*args, **kwargs)) is not NotImplemented:
                    return result
        if not op.is_view:
            self._call(name)

        on_host = [one for one in arguments if _is_host_tensor(one)]
        to_host = target is not None and target.type == "cpu"
        self._check(name, args, arguments, on_host, to_host)
        plain = {key: unwrapped(value) for key, value in kwargs.items() if key != "pin_memory"}
        result = self.compute(op, unwrapped(args), plain)
        if name in _COPIES and (kwargs.get("non_blocking") or any(args[2:])):
            for one in [self._pin(result)] if to_host else on_host:
                self._record_stream(one)
        if to_host:
            return result

        first = op._schema.arguments[0].alias_info
        if torch.Tag.inplace_view in op.tags:
            result = return_and_correct_aliasing(op, args, kwargs, GpuTensor(result))
        elif first and first.is_write:
            result = args[0] if op._schema.returns else None
        elif "out" in kwargs:
            result = kwargs["out"]
        else:
            # A view is an inference tensor only if its base is one.
            with torch.inference_mode(on_card[0].is_inference()) if op.is_view else nullcontext():
                result = mapped(self._allocate, result)
        if graph := self._graph():
            graph.record(op, args, plain, result)
        return result

    def _check(self, name, args, arguments, on_host, to_host):
        indexing = name in _TAKE_HOST_INDICES and isinstance(args[0], GpuTensor)
        if on_host and not (name in {*_COPIES, "_has_compatible_shallow_copy_type"} or indexing):
            raise RuntimeError(f"Expected all tensors to be on the same device ({name})")
        if any(isinstance(one, torch.Generator) for one in arguments):
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        masked = indexing and any(one is not None and one.dtype == torch.bool for one in args[1])
        if self._graph() and (on_host or to_host or masked or name in _READ_BY_HOST):
            raise RuntimeError(f"operation not permitted when stream is capturing ({name})")

    def compute(self, op, args, kwargs):
        """A kernel's result, from tensors on the CPU."""
        name = op.overloadpacket.__name__
        with torch._C._DisableAutocast():
            if name in _ACCUMULATE_IN_FLOAT32 and len(types := _float_types(args)) == 1:
                result = op(*_cast(args, torch.float32), **kwargs)
                result = _cast(result, types.pop())
            elif name in ("_softmax", "_log_softmax") and args[2]:  # only CUDA widens as it goes
                result = op(args[0].float(), args[1], False)
            elif name.endswith("softmax_backward_data"):
                result = op(*args[:3], args[0].dtype).to(args[3])
            else:
                result = op(*args, **kwargs)
        return self.after_call(name, result) if isinstance(result, torch.Tensor) else result

    def _allocate(self, values):
        if not isinstance(values, torch.Tensor):
            return values
        storage = values.untyped_storage()
        with self._counting:
            if (key := id(storage)) not in self._storages:
                if self.allocated + storage.nbytes() > self.capacity * self.memory_fraction:
                    raise out_of_memory()
                self._storages.add(key)
                self.allocated += storage.nbytes()
                self.peak = max(self.peak, self.allocated)
                weakref.finalize(storage, self._free, key, storage.nbytes())
        return GpuTensor(values)

    def _free(self, key, size):
        with self._counting:
            self._storages.remove(key)
            self.allocated -= size

    def _pin(self, tensor):
        storage = tensor.untyped_storage()
        self._pinned.add(id(storage))
        weakref.finalize(storage, self._pinned.discard, id(storage))
        return tensor

    def _record_stream(self, tensor):
        """When such pinned memory is freed, torch records an event, in a C++ destructor."""

        def freed():
            if self._fatal:
                self.faults.append("the process aborted as pinned memory was freed")

        if id(tensor.untyped_storage()) in self._pinned:
            weakref.finalize(tensor.untyped_storage(), freed)


class _Interceptor(TorchDispatchMode):
    """Sees the calls that have no `GpuTensor` yet, such as ``torch.ones(device="cuda")``."""

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # nothing is compiled here, and guarding against that slows every call

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if GpuTensor.card is None:  # a thread that outlived the card
            return op(*args, **kwargs or {})
        return GpuTensor.card.dispatch(op, args, kwargs or {})


class _Stream:
    def __init__(self, device=None):
        pass

    def wait_stream(self, other):
        GpuTensor.card._call("wait_stream")

    def synchronize(self):
        GpuTensor.card._call("synchronize")

    def is_capturing(self):
        return GpuTensor.card._graph() is not None


DEFAULT_STREAM = _Stream()


def _is_host_tensor(one):
    """A CPU tensor with no dimensions counts as a number, and may meet the card's tensors."""
    return isinstance(one, torch.Tensor) and not isinstance(one, GpuTensor) and one.dim() > 0


def _is_float(one):
    return isinstance(one, torch.Tensor) and one.is_floating_point()


def _float_types(args):
    return {one.dtype for one in leaves(args) if _is_float(one)} - {torch.float64}


def _cast(nested, dtype):
    return mapped(lambda one: one.to(dtype) if _is_float(one) else one, nested)
