"""Each `Layer` here is one kind of context. A new file with a subclass is found by itself."""

import importlib
import pkgutil

from middleware.layers.base import Layer
from middleware.layers.digest import Digest
from middleware.layers.facts import Facts
from middleware.layers.notes import Notes
from middleware.layers.passages import Passages
from middleware.layers.recall import Recall
from middleware.layers.record import RecordLayer
from middleware.layers.summary import SummaryLayer
from middleware.layers.task import Task
from middleware.layers.topic import TopicBreak
from middleware.layers.user import UserOpening, UserRecall

#: In the order in which the model reads them. Layers that are found follow.
BUILT_IN: tuple[type[Layer], ...] = (
    Notes,
    UserOpening,
    RecordLayer,
    SummaryLayer,
    Digest,
    Facts,
    TopicBreak,
    UserRecall,
    Recall,
    Passages,
    Task,
)

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

LAYER_KINDS: dict[str, type[Layer]] = {kind.name: kind for kind in (*BUILT_IN, *Layer.__subclasses__())}
