"""The pretend card's tensors, and the nested arguments in which kernels get them."""

import torch

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")


class GpuTensor(torch.Tensor):
    """A tensor on the pretend card. ``on_cpu`` holds its values."""

    card = None
    """The card that is installed."""
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = cls._make_wrapper_subclass(
            cls, values.shape, dtype=values.dtype, device=CUDA, **layout
        )
        tensor.on_cpu, tensor.slot = values, None
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return GpuTensor.card.dispatch(op, args, kwargs or {})

    def __repr__(self):
        return f"GpuTensor({tuple(self.shape)}, {self.dtype})"

    def __reduce_ex__(self, protocol):
        """It is saved as a plain tensor, so loading needs a `map_location` to bring it back."""
        return self.detach().cpu().__reduce_ex__(protocol)

    def tolist(self):
        return self.cpu().tolist()


def mapped(function, nested):
    if isinstance(nested, list | tuple):
        parts = [mapped(function, one) for one in nested]
        return parts if isinstance(nested, list) else tuple(parts)
    return function(nested)


def leaves(nested):
    return [
        leaf for one in nested for leaf in (leaves(one) if isinstance(one, list | tuple) else [one])
    ]


def unwrapped(nested):
    def plain(one):
        if isinstance(one, GpuTensor):
            return one.on_cpu
        return CPU if isinstance(one, torch.device) else one

    return mapped(plain, nested)
