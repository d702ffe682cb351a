"""How Beam encodes batches, and whatever holds them.

Beam asks for the size of many elements on every edge of the graph, and by default finds it by encoding them.
"""

import pickle
from typing import Any

import apache_beam as beam
from apache_beam.coders.coder_impl import FastPrimitivesCoderImpl
from apache_beam.typehints.typehints import AnyTypeConstraint

from beam_rda.core.batch import Batch


def _rough_size(value: Any) -> int:
    if isinstance(value, Batch):
        return 16 * value.frame.height * value.frame.width
    return sum(map(_rough_size, value)) if isinstance(value, tuple) else 64


class BatchCoder(beam.coders.Coder):
    def encode(self, value: Batch) -> bytes:
        return pickle.dumps(value)

    def decode(self, encoded: bytes) -> Batch:
        return pickle.loads(encoded)

    def estimate_size(self, value: Batch) -> int:
        return _rough_size(value)

    def to_type_hint(self) -> type:
        return Batch


class _Anything(AnyTypeConstraint):
    pass


class _Unmeasured(FastPrimitivesCoderImpl):
    def estimate_size(self, value: Any, nested: bool = False) -> int:
        return _rough_size(value)

    def get_estimated_size_and_observables(self, value: Any, nested: bool = False) -> tuple[int, list[Any]]:
        return _rough_size(value), []


class _AnythingCoder(beam.coders.FastPrimitivesCoder):
    def _create_impl(self) -> Any:
        return _Unmeasured(self._fallback_coder.get_impl())


ANYTHING = _Anything()
"""As an element type: like `Any`, and with the same bytes, but for elements that may be large."""

beam.coders.registry.register_coder(Batch, BatchCoder)
beam.coders.registry.register_coder(_Anything, _AnythingCoder)
