"""Checkpoints: a NumPy `.npz` archive, without pickles.

It holds named float arrays, and under "header" a JSON text with `format`, `version`, `problem`
(what the run was asked to do) and `progress` (how far it got). The versions so far have one
layout, and differ in the random stream that the run draws from, which has the same number.
"""

from __future__ import annotations

import hashlib
import json
import math
import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from stochad import _trees as trees
from stochad._errors import InvalidTypeError, InvalidValueError
from stochad._fit.optimizers import Space
from stochad._random.source import Seed, seed_key

FORMAT, VERSION = "stochad.checkpoint", 2
#: The least seconds between two saves of one run.
SAVE_EVERY = 0.5
#: A file's progress, and its arrays.
Stored = tuple[dict[str, Any], dict[str, Any]]


def digest(tree: object) -> str:
    """Return a hash of the numbers and texts in a tree. Other objects count by their type."""
    total = hashlib.sha256()
    for leaf in trees.flatten(tree)[0]:
        plain = isinstance(leaf, (np.ndarray, np.generic, int, float))
        if plain and np.asarray(leaf).dtype.kind in "fibu":
            total.update(f"{np.shape(leaf)}".encode() + np.asarray(leaf, "<f8").tobytes())
        else:
            total.update((leaf if isinstance(leaf, str) else type(leaf).__name__).encode())
    return total.hexdigest()


def _plain(x: Any) -> Any:
    return x.item() if isinstance(x, np.generic) else repr(x)


class Checkpoint:
    """The file of one run. All but `path` describe the problem, which a stored file must match."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        kind: str,
        space: Space,
        data: Any,
        rng: Seed,
        **settings: object,
    ) -> None:
        if not isinstance(path, (str, os.PathLike)):
            raise InvalidTypeError(f"checkpoint must be a path, not {type(path).__name__}")
        problem = {
            "kind": kind,
            "p0": digest(space.leaves),
            "bounds": digest([space.low, space.high]),
            "data": digest(data),
            **settings,
        }
        # Any other seed gives a new key each time, so the stored key takes its place.
        if isinstance(rng, (int, np.integer, np.random.SeedSequence)):
            problem["rng"] = seed_key(rng)
        self.path, self.problem = Path(path), json.loads(json.dumps(problem, default=_plain))
        self.version = VERSION  # A run keeps its file's, since it keeps that stream.
        self.saved_at = -math.inf
        if not self.path.parent.is_dir():
            raise InvalidValueError(f"the checkpoint's folder {self.path.parent} does not exist")

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self.saved_at + SAVE_EVERY

    def refuse(self, reason: str) -> InvalidValueError:
        return InvalidValueError(
            f"the checkpoint {self.path} {reason}. It was left as it is: move it away, or name "
            "another file, to start afresh."
        )

    def require_same_program(self, values: Any, stored: Any) -> None:
        """Compare values at the same points and seeds, since a function can't be stored."""
        if not np.allclose(values, stored, rtol=1e-5, atol=0, equal_nan=True):
            raise self.refuse("is from another problem: the program gives other values")

    def load(self) -> Stored | None:
        """Return what the file holds, or None if there is no file yet."""
        if not self.path.exists():
            return None
        try:
            with self.path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive)
            header = json.loads(arrays.pop("header").tobytes())
            kind, version = header["format"], int(header["version"])
        except Exception as error:  # Damaged bytes make the readers raise all kinds of things.
            raise self.refuse("is truncated, damaged, or not a checkpoint") from error
        if kind == FORMAT and version > VERSION:
            raise self.refuse(f"has version {version}, and needs a newer stochad")
        if kind != FORMAT or version < 1 or not {"problem", "progress"} <= header.keys():
            raise self.refuse("is truncated, damaged, or not a checkpoint")
        different = [k for k, x in self.problem.items() if header["problem"].get(k) != x]
        if different:
            raise self.refuse(f"is from another problem: it differs in {', '.join(different)}")
        self.problem = header["problem"]  # It may name a seed that this call left out.
        self.version = version
        return header["progress"], arrays

    def save(self, progress: dict[str, Any], **arrays: Any) -> None:
        """Replace the file in one step, so that a kill leaves the old one or the new one."""
        header = {"format": FORMAT, "version": self.version, "problem": self.problem}
        text = json.dumps({**header, "progress": progress}).encode()
        draft = self.path.with_name(f".{self.path.name}.draft")
        try:
            with draft.open("wb") as file:
                np.savez(file, header=np.frombuffer(text, np.uint8), **arrays)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path)
            self.saved_at = time.monotonic()
        finally:
            draft.unlink(missing_ok=True)
