"""These functions turn a run's products into the bytes that the study folder stores."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch

from corpora.dataset import Dataset, Integers


def table_bytes(columns: Mapping[str, Any] | pa.Table) -> bytes:
    """Write a table as Parquet."""
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def tensor_bytes(state: Mapping[str, Any]) -> bytes:
    """Write tensors and plain values as torch does."""
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return buffer.getvalue()


def load_tensors(content: bytes) -> dict[str, Any]:
    """Read what `tensor_bytes` wrote onto the CPU, running no stored code."""
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)


def array_bytes(array: np.ndarray) -> bytes:
    """Write an array in NumPy's format."""
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def load_array(content: bytes) -> np.ndarray:
    """Read what `array_bytes` wrote."""
    return np.load(io.BytesIO(content))


def vector_bytes(vectors: np.ndarray) -> bytes:
    """Write an encoder's vectors [texts, width]. They have length 1, so half precision will do."""
    return array_bytes(vectors.astype(np.float16))


def load_vectors(content: bytes, numbers: Integers) -> np.ndarray:
    """Read some texts' vectors, in the precision that a classifier is fitted in."""
    return load_array(content)[numbers].astype(np.float32)


def _held_out_columns(data: Dataset) -> dict[str, Any]:
    documents = data.valid.followed_by(data.test)
    return {
        "document": documents.ids,
        "split": np.repeat(["valid", "test"], [len(data.valid), len(data.test)]),
        "timestep": documents.timesteps,
        "cluster": documents.clusters,
    }


def score_files(
    data: Dataset, scores: Mapping[str, np.ndarray], trajectory: Mapping[str, Any] | None
) -> dict[str, bytes]:
    """Write each held-out document's losses, and the model's latent states if it has any."""
    files = {"scores.parquet": table_bytes({**_held_out_columns(data), **scores})}
    if trajectory:
        timestep, dimension = np.indices(trajectory["mean"].shape).reshape(2, -1)
        moments = {key: trajectory[key].ravel() for key in ("mean", "sd")}
        files["latent.parquet"] = table_bytes(
            {"timestep": timestep, "dimension": dimension, **moments}
        )
    return files


def prediction_files(data: Dataset, predicted: Sequence[Sequence[int]]) -> dict[str, bytes]:
    return {"predictions.parquet": table_bytes(prediction_table(data, predicted))}


def prediction_table(data: Dataset, predicted: Sequence[Sequence[int]]) -> pa.Table:
    """Tabulate the true and predicted labels of the held-out documents that have labels."""
    documents = data.valid.followed_by(data.test)
    offsets: Integers = documents.label_offsets.astype(np.int32)
    table = pa.table(
        {
            **_held_out_columns(data),
            "labels": pa.ListArray.from_arrays(offsets, documents.labels.astype(np.int32)),
            "predicted": pa.array(predicted, pa.list_(pa.int32())),
        }
    )
    return table.filter(np.diff(offsets) > 0)
