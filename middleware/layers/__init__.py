"""Each file here is one kind of context. A new file with a `Layer` subclass is found by itself."""

import importlib
import pkgutil

from middleware.layers.base import Layer

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

LAYER_KINDS: dict[str, type[Layer]] = {kind.name: kind for kind in Layer.__subclasses__()}
