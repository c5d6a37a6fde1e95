"""A user's own model, named in the settings by its import path: "package.module:Class"."""

import importlib
import importlib.util
import inspect
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from arcuate.assets.core.errors import ArcuateError

KIND = "own"  # in a stored architecture


def is_import_path(model: str) -> bool:
    return bool(re.fullmatch(r"[\w.]+:[A-Za-z]\w*", model, re.ASCII))


def name_of(model: str) -> str:
    """What the tables call a model: for "clinic.models:SectorRidge", sector_ridge."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", model.rpartition(":")[2]).lower()


def source_files(models: Iterable[str]) -> list[Path]:
    """The code of the packages that hold the user's models, so that an edit is noticed. None of it is run for this."""
    found: set[Path] = set()
    for model in filter(is_import_path, models):
        with suppress(ImportError, ValueError):  # `load` says what is wrong
            spec = importlib.util.find_spec(re.split("[.:]", model)[0])
            if spec and spec.submodule_search_locations:
                found.update(path for folder in spec.submodule_search_locations for path in Path(folder).rglob("*.py"))
            elif spec and spec.origin:
                found.add(Path(spec.origin))
    return sorted(path for path in found if path.is_file())


def defining_files(models: Iterable[str]) -> list[Path]:
    """Where each model's `recipe` is set, which may be in another package."""
    classes = (
        base for model in filter(is_import_path, models) for base in load(model).__mro__ if "recipe" in vars(base)
    )
    return [Path(name) for base in classes if (name := inspect.getsourcefile(base))]


def load(model: str) -> Any:
    """The class. Nothing but a network with a `fit` and a `recipe` is ever called."""
    module, _, name = model.partition(":")
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise ArcuateError(
            f'The model "{model}" cannot be imported ({error}). Install its package, or add its folder to PYTHONPATH.'
        ) from None
    except Exception as error:  # the user's code ran, and its words may hold anything
        raise ArcuateError(
            f'Importing the model "{model}" raised {type(error).__name__}. Correct it.', str(error)
        ) from None
    is_network = isinstance(found, type) and issubclass(found, importlib.import_module("torch.nn").Module)
    if not (is_network and hasattr(found, "fit") and isinstance(getattr(found, "recipe", None), int)):
        raise ArcuateError(
            f'The model "{model}" must be a torch.nn.Module with a `fit` method and a whole-number `recipe`.'
        )
    return found
