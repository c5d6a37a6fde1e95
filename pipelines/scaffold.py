"""The files that a site starts with. None that exists is overwritten."""

from pathlib import Path

from assets.core.errors import ArcuateError
from assets.core.files import replacing
from assets.core.site import FEEDS, Site

LOCATION = "arcuate"
WORKSPACE = (
    f"load_from:\n  - python_module:\n      module_name: pipelines.definitions\n      location_name: {LOCATION}\n"
)


def _write_new(path: Path, text: str) -> None:
    if not path.exists():
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8")


def _template(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def prepare_dagster(site: Site) -> None:
    if "[" in str(site.root):  # Dagster reads the path as a pattern, misses dagster.yaml, and turns telemetry on
        raise ArcuateError(f"Dagster cannot find its settings under a path with [ in it. Rename {site.root}.")
    site.close_to_others()
    _write_new(site.dagster_home / "dagster.yaml", _template("dagster.yaml"))
    _write_new(site.dagster_home / "workspace.yaml", WORKSPACE)


def init(root: Path, profile: str | None = None) -> Site:
    from assets.cohort.lists import DEFAULT_CODES

    for feed in FEEDS:
        (root / "exports" / feed).mkdir(parents=True, exist_ok=True)
    site, settings = Site.open(root), _template("arcuate.toml")
    _write_new(
        root / "arcuate.toml",
        settings.replace('# profile = "standard"', f'profile = "{profile}"') if profile else settings,
    )
    _write_new(root / "excluded_codes.csv", DEFAULT_CODES.read_text(encoding="utf-8"))
    prepare_dagster(site)
    return site
