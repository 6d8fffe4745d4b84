"""The trained models that steer jobs, read from the store and kept for the next round."""

from functools import lru_cache
from typing import TYPE_CHECKING

from tilewright_core.blob import Blob
from tilewright_core.errors import InputError
from tilewright_core.layouts import LayoutProgram
from tilewright_core.space import Space
from tilewright_db.engine.database import Database
from tilewright_db.queue import bundles, tasks
from tilewright_model.problem import Prior

if TYPE_CHECKING:
    from tilewright_model.graph.ranking.ranker import Ranker

_KEPT_MODELS = 4
_KEPT_PROGRAMS = 32


def layout_ranker(model: Blob) -> "Ranker":
    """Raises `InputError` for a model that cannot steer a job."""
    from tilewright_model.graph.ranking.ranker import Ranker

    return Ranker.load(model.content, "layout")


class Priors:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._ranker = lru_cache(_KEPT_MODELS)(lambda key: layout_ranker(self._blob(key, "model")))
        self._prior = lru_cache(_KEPT_PROGRAMS)(self._load)

    def of(self, model: str, problem: int, space: Space) -> Prior:
        with self._database.read() as connection:
            program = tasks.program_key(connection, problem)
        return self._prior(model, program, space)

    def _load(self, model: str, program: str, space: Space) -> Prior:
        from tilewright_model.graph import steering

        described = LayoutProgram.from_blob(self._blob(program, "program"))
        return steering.layout_prior(self._ranker(model), described, space)

    def _blob(self, key: str, what: str) -> Blob:
        with self._database.read() as connection:
            if blob := bundles.load_blob(connection, key):
                return blob
        raise InputError(f"The store does not hold this job's {what}. Submit the job again.")
