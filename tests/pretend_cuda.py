"""A pretend CUDA device does its arithmetic on the CPU, under the rules that a real card enforces.

    with pretend_cuda() as device:
        Training(spec, recipe, data, 0, device)

It refuses tensors of two devices in one operator, NumPy views of its own tensors, and the inputs
that cuDNN's LSTM, fused attention and fused Adam refuse. `torch.cuda.set_sync_debug_mode("error")`
makes it refuse whatever would wait for a card. It says nothing of a card's speed or rounding.

The rules hold in the thread that entered the block. Memory is marked, not tensors, so that every
view and parameter of the same memory is on the same device.
"""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

CUDA = torch.device("cuda", 0)
# The host needs these operators' values, or the sizes of their results, before it can go on.
WAITING_OPERATORS = {
    "_local_scalar_dense",
    "_unique2",
    "bincount",
    "equal",
    "masked_select",
    "nonzero",
}


@contextmanager
def pretend_cuda(capability=(8, 0), total_memory=16 * 2**30, peak_memory=2**28):
    """Yield the pretend device. Meanwhile `torch.cuda` reports one card with these figures."""
    card = _Card()
    properties = SimpleNamespace(name="Pretend GPU", total_memory=total_memory)
    properties.major, properties.minor = capability
    answers = {
        "_lazy_init": None,
        "current_device": 0,
        "device_count": 1,
        "empty_cache": None,
        "get_arch_list": ["sm_{}{}".format(*capability)],
        "get_device_capability": capability,
        "get_device_name": properties.name,
        "get_device_properties": properties,
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "max_memory_allocated": peak_memory,
        "max_memory_reserved": peak_memory,
        "mem_get_info": (total_memory, total_memory),
        "reset_peak_memory_stats": None,
        "synchronize": None,
    }
    replacements = {name: mock.Mock(return_value=value) for name, value in answers.items()}
    replacements["default_generators"] = (torch.Generator(),)
    replacements["set_sync_debug_mode"] = card.set_sync_debug_mode
    with (
        mock.patch.multiple(torch.cuda, **replacements),
        mock.patch.object(torch._C, "_group_tensors_by_device_and_dtype", _group_by_device),
        _Operators(card),
        _Functions(card),
    ):
        yield CUDA


def _group_by_device(*args, group=torch._C._group_tensors_by_device_and_dtype):
    """Group tensors as torch's optimisers and clipping do, whose C++ sees the real device."""
    groups = group(*args).items()
    return {(_tensors(members)[0].device, dtype): members for (_, dtype), members in groups}


def _tensors(*values):
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += _tensors(*value)
    return found


def _memory(tensor):
    with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
        if tensor.is_sparse:
            tensor = tensor._values()
        elif tensor.layout != torch.strided:
            tensor = tensor.detach().values()
        return tensor.untyped_storage()


def _place(tensor):
    """Return "cuda" or "cpu", or None for memory that torch made for itself without inputs."""
    return getattr(_memory(tensor), "place", None)


class _Card:
    def __init__(self):
        self.destination = None  # of the transfer or construction under way
        self._forbids_waiting = False

    def set_sync_debug_mode(self, mode):
        self._forbids_waiting = mode == "error"

    def wait(self, cause):
        if self._forbids_waiting:
            raise RuntimeError(f"called a synchronizing CUDA operation: {cause}")

    def make_on(self, place, function, *args, **kwargs):
        """Call `function`, and put the tensors that it returns on `place`."""
        outer, self.destination = self.destination, place
        try:
            result = function(*args, **kwargs)
        finally:
            self.destination = outer
        for tensor in _tensors(result):
            _memory(tensor).place = place
        return result


class _Operators(TorchDispatchMode):
    """This checks every operator's inputs, in backward passes too, and places its outputs."""

    def __init__(self, card):
        super().__init__()
        self.card = card

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # nothing is compiled, and hiding from the compiler slows every operator

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, func.overloadpacket.__name__
        inputs = _tensors(*args, *kwargs.values())
        # Most operators take a single number from the CPU beside a card's tensors.
        is_strict = name == "_fused_adam_"
        places = {_place(one) for one in inputs if is_strict or one.dim() or _place(one) == "cuda"}
        if {"cpu", "cuda"} <= places and not self.card.destination:
            indexes_card = name in ("index", "index_put_") and _place(args[0]) == "cuda"
            if name != "copy_" and not indexes_card:
                raise RuntimeError(f"Expected all tensors to be on the same device in {func}")
            self.card.wait(name)
        if "cuda" in places:
            self._check_kernel(name, args)
        result = func(*args, **kwargs)
        place = self.card.destination or next((p for p in ("cuda", "cpu") if p in places), None)
        for tensor in _tensors(result):
            if getattr(memory := _memory(tensor), "place", None) is None:
                memory.place = place or ("cpu" if name == "lift_fresh" else None)
        return result

    def _check_kernel(self, name, args):
        has_mask = name in ("index", "index_put_") and any(
            index.dtype == torch.bool for index in _tensors(args[1])
        )
        if name in WAITING_OPERATORS or has_mask:
            self.card.wait(name)
        if name == "_fused_adam_":
            for weight, *others in zip(*args[:4], strict=True):
                if any(_strides(other) != _strides(weight) for other in others):
                    raise RuntimeError("The fused Adam kernel needs tensors of the same layout")


def _strides(tensor):
    return [step for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1]


class _Functions(TorchFunctionMode):
    """This answers the Python calls that name a device or ask for one."""

    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name in ("to", "cpu", "cuda"):
            return self._move(args[0], *(args[1:] if name == "to" else [name]), **kwargs)
        if name == "pin_memory":
            return args[0].clone()
        if name != "device" and kwargs.get("device") is not None:
            place = torch.device(kwargs["device"]).type
            if place in ("cpu", "cuda"):
                return self.card.make_on(place, func, *args, **kwargs | {"device": "cpu"})
        if not _tensors(*args, *kwargs.values()):
            return self.card.make_on("cpu", func, *args, **kwargs)
        if args and isinstance(args[0], torch.Tensor) and _place(args[0]) == "cuda":
            return self._call_on_card(func, name, args, kwargs)
        return func(*args, **kwargs)

    def _move(self, tensor, *args, copy=False, **kwargs):
        device, dtype, non_blocking, _ = torch._C._nn._parse_to(*args, **kwargs)
        dtype = dtype or tensor.dtype
        place = device and device.type
        if args and isinstance(args[0], torch.Tensor):
            place = _place(args[0]) or "cpu"
        if place in (None, _place(tensor) or "cpu"):
            return tensor.to(dtype, copy=copy)
        if not non_blocking:
            self.card.wait("a transfer")
        return self.card.make_on(place, tensor.to, dtype, copy=True)

    def _call_on_card(self, func, name, args, kwargs):
        if name == "__get__":
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(func.__self__, "__name__", "")) in answers:
                return answers[attribute]
        elif name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        elif name == "tolist":
            self.card.wait(name)
        elif name == "__deepcopy__":
            return args[0].detach().clone().requires_grad_(args[0].requires_grad)
        elif name == "scaled_dot_product_attention":
            mask = args[3] if len(args) > 3 else kwargs.get("attn_mask")
            if mask is not None and _strides(mask[(0,) * (mask.dim() - 1)]) not in ([], [1]):
                raise RuntimeError("Fused attention needs a mask whose last stride is 1")
            if torch.backends.cuda.cudnn_sdp_enabled():
                raise RuntimeError("cuDNN's attention would plan anew for each shape")
        elif name == "lstm":
            if not all(part.is_contiguous() for part in args[1]):
                raise RuntimeError("rnn: hx is not contiguous")
            if torch.is_grad_enabled() and not (kwargs["train"] if "train" in kwargs else args[6]):
                raise RuntimeError("cudnn RNN backward can only be called in training mode")
        return func(*args, **kwargs)
