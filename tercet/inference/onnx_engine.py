"""Runs an encoder in onnxruntime, as an `Engine`. Each graph is converted when it is first used, and kept in the cache.

A folder's conversion is found by the hashes of its files. So a later start needs neither torch nor transformers.
"""

import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime
from safetensors.numpy import load_file

from ..configuration.heads import BASE, find_head
from ..data.batching.ragged import TokenTable, gather, token_lengths
from ..errors import TercetError, require_extra
from ..storage.cache import cached_entry, hash_code, hash_model_files
from ..tasks.prediction import Outputs
from ..tokenization.bare_tokenizer import BareTokenizer
from ..utils.devices import requested_device, usable_cores, using_device

if TYPE_CHECKING:
    from .onnx_conversion import Conversion

_GRAPH, _CONFIG, _TRUST = "model.onnx", "config.json", "trust.safetensors"
_MAX_BATCH_TOKENS = 256  # small, so that the cores share the work evenly


def files_key(model: Any) -> Any:
    """Return what identifies a folder, or a Hub name with its commit. Returns None for any other model."""
    if isinstance(model, str | os.PathLike) and Path(model).is_dir():
        return hash_model_files(Path(model))
    return model if isinstance(model, str) and "@" in model and not Path(model).exists() else None


class OnnxEngine:
    """Gives each core batches of its own. A batch holds texts of one length, so it has no padding."""

    def __init__(self, load: Callable[[], Any], key: Any, quantization: str | None) -> None:
        """`load` gives the model's `TorchEngine`. Without a `key`, it is called, and the weights are the key."""
        if requested_device() not in ("auto", "cpu"):
            raise TercetError("--engine onnxruntime runs on the CPU. Leave out --device, or leave out --engine.")
        self._load = load
        self._quantization = quantization
        self._sessions: dict[tuple[str, bool], onnxruntime.InferenceSession] = {}
        self._key = key or self._conversion.engine.fingerprint(), onnxruntime.__version__, hash_code()
        if key is None:
            source = self._conversion.engine
            self.config, self.tokenizer, self.head = source.config, source.tokenizer, source.head
            self._trust = source.trust()
            return
        folder = cached_entry("encoder", self._key, "an encoder's config and tokenizer", self._write_facts)
        fields = json.loads((folder / _CONFIG).read_bytes())
        self.config = SimpleNamespace(**fields | {"id2label": dict(fields["id2label"])})
        self.tokenizer = BareTokenizer.find(folder) or self._conversion.engine.tokenizer
        self.head = find_head(fields["head"]) or BASE
        self._trust = load_file(folder / _TRUST)

    @cached_property
    def _conversion(self) -> "Conversion":
        require_extra("onnx", "onnx", "onnxscript")
        from .onnx_conversion import Conversion  # loads torch

        with using_device("cpu"):
            return Conversion(self._load())

    def _write_facts(self, folder: Path) -> None:
        self._conversion.write_facts(folder / _CONFIG, folder / _TRUST)

    def trust(self) -> dict[str, np.ndarray]:
        return self._trust

    def fingerprint(self) -> Any:
        return self._key, self._quantization

    def run(
        self, readout: str, table: TokenTable, batch_size: int | None = None, is_cheap: bool = False
    ) -> Iterator[Outputs]:
        lengths = token_lengths(table)[:, 0]
        # Prepacking copies all weights into a layout that is a tenth faster in fp32, which a few tokens do not repay.
        prepacks = bool(self._quantization or lengths.sum() > _MAX_BATCH_TOKENS)
        if (readout, prepacks) not in self._sessions:
            self._sessions[readout, prepacks] = self._open(readout, list(table), prepacks)
        session = self._sessions[readout, prepacks]
        needed = {node.name: table[node.name] for node in session.get_inputs()}

        def run_batch(rows: np.ndarray) -> Outputs:
            return rows, session.run(None, gather(needed, rows, pad_id=0))

        with ThreadPoolExecutor(usable_cores()) as pool:
            yield from pool.map(run_batch, _equal_lengths(lengths, batch_size))

    def _open(self, readout: str, inputs: list[str], prepacks: bool) -> onnxruntime.InferenceSession:
        def convert(folder: Path) -> None:
            self._conversion.write_graph(folder / _GRAPH, readout, inputs, self._quantization)

        folder = cached_entry("onnx", (self.fingerprint(), readout, inputs), "an encoder for onnxruntime", convert)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.add_session_config_entry("session.disable_prepacking", "0" if prepacks else "1")
        return onnxruntime.InferenceSession(folder / _GRAPH, options, providers=["CPUExecutionProvider"])


def _equal_lengths(lengths: np.ndarray, batch_size: int | None) -> Iterator[np.ndarray]:
    """Yield batches of rows that have one length. The longest come first, so that the cores end together."""
    order = np.argsort(-lengths, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1) if len(order) else ():
        size = max(1, min(batch_size or len(rows), _MAX_BATCH_TOKENS // max(1, lengths[rows[0]])))
        yield from np.split(rows, range(size, len(rows), size))
