"""These functions find the source of a user's own models, and notice when it changes."""

import ast
import hashlib
import importlib.util
from collections.abc import Iterator
from pathlib import Path

from study.store.definition import Definition
from study.store.ids import ModelName

OUR_PACKAGES = ("corpora", "models", "study")


def own_packages(definition: Definition) -> list[Path]:
    """List the top-level packages, or single modules, that hold the user's own models."""
    bases = map(definition.base_model, definition.models)
    paths: list[Path] = []
    for name in sorted({base.split(":")[0].split(".")[0] for base in bases if ":" in base}):
        if found := importlib.util.find_spec(name):
            places = found.submodule_search_locations or filter(None, [found.origin])
            paths += (Path(place).absolute() for place in places)
    return paths


def fingerprint(base: str) -> str:
    """Hash the module of a `package:Class`, with the user's other modules that it imports.

    Comments and layout are left out, since they change no result.
    """
    parts = base.split(":")[0].split(".")
    found = importlib.util.find_spec(".".join(parts))
    first = Path(found.origin if found and found.origin else "")
    if first.suffix != ".py" or parts[0] in OUR_PACKAGES:
        return ""
    root, paths, sources = first.parents[len(parts) - (first.stem != "__init__")], [first], []
    installed = root.name in ("site-packages", "dist-packages")  # then its neighbours are libraries
    for path in paths:  # the list grows as it is read
        tree = ast.parse(path.read_bytes())
        sources.append(ast.unparse(tree))
        for name in _imports(tree, path.relative_to(root).parts):
            place = root.joinpath(*name)
            if name[0] == parts[0] or not (installed or name[0] in OUR_PACKAGES):
                files = (place.with_suffix(".py"), place / "__init__.py")
                paths += [file for file in files if file.is_file() and file not in paths]
    return hashlib.sha256(repr(sources).encode()).hexdigest()


def _imports(tree: ast.Module, place: tuple[str, ...]) -> Iterator[list[str]]:
    """Yield the full name, in parts, of all that the module at `place` may import."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = place[: -node.level] if node.level else ()
            module = [*package, *(node.module.split(".") if node.module else [])]
            yield from filter(None, [module, *([*module, alias.name] for alias in node.names)])


def code_change(definition: Definition, model: str) -> str | None:
    """Say so if a model's source is no longer what the study recorded."""
    parent = ModelName(model).parent
    recorded = definition.models[parent].code
    if not recorded or recorded == fingerprint(definition.base_model(parent)):
        return None
    return f"the code of {parent} has changed since its runs were made"
