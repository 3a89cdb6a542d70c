"""Adds the client's modules, which in the repository lie outside this folder, and in an sdist inside it."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Each is a module or a package.
NAMES = {"__init__", "__main__", "errors", "events", "installation", "notebook", "results", "sdk"}


class PackageHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        package = root / "scorewatch" if (root / "PKG-INFO").exists() else root.parent / "src" / "scorewatch"
        for path in package.iterdir():
            if path.name.removesuffix(".py") in NAMES or path.name == "py.typed":
                build_data["force_include"][str(path)] = f"scorewatch/{path.name}"
