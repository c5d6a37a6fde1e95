"""Reading `arcuate.toml`, and saying what is wrong with it."""

import tomllib
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, create_model

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.settings import Alerts, Settings, StudySettings


@cache
def _with_sections(*sections: tuple[str, type[StudySettings]]) -> type[Settings]:
    fields: dict[str, Any] = {name: (section, Field(default_factory=section)) for name, section in sections}
    return create_model("Settings", __base__=Settings, **fields)


def _read_toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8-sig") if path.exists() else "")


def alert_settings(path: Path) -> Alerts:
    """That section alone, so that a mistake in another can be told of. If it cannot be read, nobody is told."""
    try:
        return Alerts.model_validate(_read_toml(path).get("alerts", {}))
    except (OSError, ValueError):
        return Alerts()


def _with_changes(given: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in changes.items():
        name, is_dotted, rest = key.partition(".")
        within = given[name] if isinstance(given.get(name), dict) else {}
        given = given | {name: _with_changes(within, {rest: value}) if is_dotted else value}
    return given


def load_settings(path: Path, studies: Mapping[str, type[StudySettings]], changes: Mapping[str, Any]) -> Settings:
    """The file's settings, with a section for each of the `studies`. `changes` override them, by dotted name."""
    origin = "--set" if changes.keys() - {"profile"} else path.name
    try:
        return _with_sections(*studies.items()).model_validate(_with_changes(_read_toml(path), changes))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ArcuateError(f"{path.name} is not valid TOML in UTF-8: {error}. Correct it.") from None
    except ValidationError as error:
        lines = [
            f"{origin}, {'.'.join(map(str, item['loc'])) or 'top level'}: " + item["msg"].removeprefix("Value error, ")
            for item in error.errors()
        ]
        raise ArcuateError("\n".join(lines)) from None
