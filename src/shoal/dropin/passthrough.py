"""Whatever shoal does not implement comes from the PySpark module of the same name."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def _twin(name: str) -> str:
    return "pyspark" + name.removeprefix("shoal")


def missing_names(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for the module. It also serves `__all__`, so that `import *` brings PySpark's names."""
    twin = import_module(_twin(module))

    def look_up(name: str) -> Any:
        if name == "__all__":
            return getattr(twin, name, [each for each in vars(twin) if not each.startswith("_")])
        if hasattr(twin, "__path__") and name.isidentifier() and find_spec(f"{twin.__name__}.{name}"):
            return import_module(f"{module}.{name}")  # It may be one of shoal's own.
        if name.startswith("__") or not hasattr(twin, name):
            raise AttributeError(f"neither {module} nor {twin.__name__} has the attribute {name!r}")
        return getattr(twin, name)

    return look_up


class _MissingModules(MetaPathFinder, Loader):
    """Asked last, so only for modules that shoal has no file for."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.startswith(("shoal.ml.", "shoal.mllib.")) and (twin := find_spec(_twin(name))):
            return ModuleSpec(name, self, is_package=twin.submodule_search_locations is not None)
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = missing_names(module.__name__)


sys.meta_path.append(_MissingModules())
