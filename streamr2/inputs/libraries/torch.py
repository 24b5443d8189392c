"""PyTorch's tensors, on any device and in any precision."""

from typing import Any

from streamr2.inputs.libraries.adapter import Adapter


class Torch(Adapter):
    def column(self, values: Any, is_table: bool) -> Any:
        values = values[:, 0] if is_table else values
        plain = values.is_cpu and values.element_size() >= 4
        return values.numpy(force=True) if plain else values.detach()

    def columns(self, values: Any) -> Any:
        plain = values.ndim == 2 and values.element_size() >= 4
        return values.numpy(force=True).T if plain else None

    def numbers(self, piece: Any) -> Any:
        return piece.cpu().double().numpy()

    def keys(self, piece: Any) -> Any:
        return piece.cpu().numpy()


ADAPTER = Torch()
