"""`tilewise run` puts this folder on the path, so that `import ttnn` gives `tilewise.ttnn`."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType


class _Alias:
    """Makes each `ttnn.X` the module `tilewise.ttnn.X` itself, and not a second copy of it."""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if not name.startswith("ttnn."):
            return None
        if importlib.util.find_spec(f"tilewise.{name}") is None:
            raise ModuleNotFoundError(f"Tilewise does not implement {name}", name=name)
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"tilewise.{module.__name__}")


sys.meta_path.insert(0, _Alias())
sys.modules["ttnn"] = importlib.import_module("tilewise.ttnn")
