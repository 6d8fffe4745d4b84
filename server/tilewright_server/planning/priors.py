"""Reads from the store the blobs that a job's prior is made of, and keeps them at hand."""

from functools import lru_cache

from tilewright_core.blob import Blob
from tilewright_core.errors import InputError
from tilewright_db.engine.database import Database
from tilewright_db.queue import bundles, tasks
from tilewright_model.problem import PriorSpec

_KEPT_MODELS = 4
_KEPT_PROGRAMS = 32


def check_model(model: Blob) -> None:
    """Raises `InputError` for a model that cannot steer a job."""
    from tilewright_model.graph.ranking.ranker import Ranker

    Ranker.load(model.content, "layout")


class Priors:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._model = lru_cache(_KEPT_MODELS)(lambda key: self._content(key, "model"))
        self._program = lru_cache(_KEPT_PROGRAMS)(lambda key: self._content(key, "program"))

    def of(self, model: str, problem: int) -> PriorSpec:
        """From the key of a job's model, and the id of one of its problems."""
        with self._database.read() as connection:
            program = tasks.program_key(connection, problem)
        return PriorSpec("layout", (self._model(model), self._program(program)))

    def _content(self, key: str, what: str) -> bytes:
        with self._database.read() as connection:
            if blob := bundles.load_blob(connection, key):
                return blob.content
        raise InputError(f"The store does not hold this job's {what}. Submit the job again.")
