"""The members' blocks of device memory, and the traffic between them and the host's arrays."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch

from axonal.engine.buffers import Array, Buffer
from axonal.engine.gpu import residency
from axonal.engine.gpu.device import allocate, upload
from axonal.engine.gpu.kernels.addressing import FEED_ADDRESSES, DeviceMemory
from axonal.engine.gpu.layout import QUAD, DeviceLayout
from axonal.engine.gpu.plan import LaunchPlan


class Storage:
    """Each member has the same layout, with its own arrays and constants in it."""

    def __init__(
        self,
        plans: Sequence[LaunchPlan],
        arrays: Sequence[Mapping[Buffer, Array]],
        device: torch.device,
    ) -> None:
        members, layout, self._device = len(plans), plans[0].layout, device
        record_length = FEED_ADDRESSES.value + len(plans[0].program.feeds)
        values = allocate((members, layout.size * QUAD), torch.float32, device, "The network")
        self.memory = DeviceMemory(
            values,
            allocate((members, record_length), torch.int64, device, "The network"),
            allocate((members,), torch.float64, device, "The network"),
            upload(layout.table(), device, "The network"),
            layout.size,
            record_length,
        )
        for alike in zip(*(plan.layout.constants() for plan in plans), strict=True):
            view = _view(values, layout, alike[0])
            each = [np.broadcast_to(constant.values, view.shape[1:]) for constant in alike]
            view.copy_(upload(np.array(each, float), device, "The network"))
        # Pinned memory in the device's layout, so that all arrays travel in one copy.
        shape = members, plans[0].array_quads * QUAD
        self._staging = torch.zeros(
            shape, dtype=torch.float32, device="cpu", pin_memory=device.type == "cuda"
        )
        self._arrays = {id(array): array for own in arrays for array in own.values()}
        self._views: dict[int, torch.Tensor] = {}
        self._staged: dict[int, Array] = {}
        for member, (plan, own) in enumerate(zip(plans, arrays, strict=True)):
            for buffer, array in own.items():
                staged = _view(self._staging, plan.layout, buffer)[member, 0]
                self._views[id(array)] = _view(values, plan.layout, buffer)[member, 0]
                self._staged[id(array)] = staged.numpy()

    def view(self, array: Array) -> torch.Tensor:
        return self._views[id(array)]

    def load(self) -> None:
        """Takes each array from where its newest copy lies."""
        holders = {key: residency.holder_of(array) for key, array in self._arrays.items()}
        if not any(holders.values()):
            with np.errstate(over="ignore"):
                for key, array in self._arrays.items():
                    self._staged[key][...] = array
            self.memory.floats[:, : self._staging.shape[1]] = self._staging.to(self._device)
            return
        for key, holder in holders.items():
            if holder is not self:
                array = self._arrays[key]
                source = holder.view(array) if holder else upload(array, self._device)
                self._views[key].copy_(source)

    def store(self) -> None:
        """After a run that changed the arrays."""
        if resident := residency.current.get():
            resident.hold(self, list(self._arrays))
        else:
            self.download()

    def download(self) -> None:
        self._staging.copy_(self.memory.floats[:, : self._staging.shape[1]])
        for key, array in self._arrays.items():
            if residency.holder_of(array) in (self, None):
                array[...] = self._staged[key]


def _view(blocks: torch.Tensor, layout: DeviceLayout, buffer: Buffer) -> torch.Tensor:
    """(members, sites, rows, columns)"""
    place, (rows, columns) = layout.place(buffer), layout.shape(buffer)
    shape = buffer.sites, rows, place.row_stride * QUAD
    cells = blocks[:, place.offset * QUAD :][:, : shape[0] * shape[1] * shape[2]]
    return cells.unflatten(1, shape)[..., :columns]
