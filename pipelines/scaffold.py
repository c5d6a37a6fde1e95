"""The files that a site starts with. None that exists is overwritten."""

import glob
import os
import re
from pathlib import Path

from arcuate.assets.cohort.lists import DEFAULT_CODES
from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.files import replacing
from arcuate.assets.core.site import FEEDS, Site, site_root
from arcuate.assets.studies import STUDIES
from arcuate.pipelines.upgrade import rewrite_workspace

LOCATION = "arcuate"
WORKSPACE = f"load_from:\n  - python_module:\n      module_name: arcuate.definitions\n      location_name: {LOCATION}\n"
# Dagster reads its folder's path as a pattern, where [ makes it miss dagster.yaml and turn telemetry on,
# and as a URL, where ? and %20 send its databases elsewhere. DuckDB takes a backslash for a slash.
_MISREAD = re.compile(r"[\[?\\]|%[0-9A-Fa-f]{2}")


def _write_new(path: Path, text: str) -> None:
    if not os.path.lexists(path):
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")


def _template(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _misread_part(site: Site) -> str | None:
    home = str(site.dagster_home)
    if found := _MISREAD.search(home):
        return found.group()
    if re.search("[\ud800-\udfff]", home):
        return "bytes that are not UTF-8"
    if "*" in home and set(glob.glob(home)) - {home}:  # noqa: PTH207  (as Dagster does: it would read both sites' settings)
        return "*"
    return None


def runnable_root(path: Path) -> Path:
    """The site's real path, if runs can work there. It need not exist yet."""
    root = site_root(path)
    if part := _misread_part(Site(root)):
        raise ArcuateError(
            f"{root} cannot be a site: Dagster or DuckDB would misread a path with {part} in it. "
            "Rename that folder, or move the site. A link to it is not enough."
        )
    return root


def prepare_dagster(site: Site) -> None:
    runnable_root(site.root)
    site.close_to_others()
    _write_new(site.dagster_home / "dagster.yaml", _template("dagster.yaml"))
    _write_new(site.dagster_home / "workspace.yaml", WORKSPACE)
    rewrite_workspace(site)


def init(root: Path, profile: str | None = None) -> Site:
    """Make a site's folders and its first files."""
    root = runnable_root(root)
    for feed in FEEDS:
        (root / "exports" / feed).mkdir(parents=True, exist_ok=True)
    site = Site.open(root)
    settings = "\n".join([_template("arcuate.toml"), *(study.text_of("settings.toml") for study in STUDIES)])
    _write_new(
        root / "arcuate.toml",
        settings.replace('# profile = "standard"', f'profile = "{profile}"') if profile else settings,
    )
    _write_new(root / "excluded_codes.csv", DEFAULT_CODES.read_text(encoding="utf-8"))
    prepare_dagster(site)
    return site
