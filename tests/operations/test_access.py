"""Who may read a site's results."""

import grp
import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.publish import snapshots
from tests.support import Registry, build, cli, scan_row

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as a second user")
GROUP, OTHER_GROUP = "users", "daemon"


@pytest.fixture
def registry():
    """As `init` makes it, in a folder that others can enter."""
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    cli("init", folder / "site")
    (registry := Registry(folder / "site")).paired(["a", "b"])
    yield registry
    shutil.rmtree(folder)


def readable_by(group, site):
    """The files that a second user can open, who is in this group alone and knows their names."""
    script = 'for name; do test -r "$name" && test ! -w "$name" && echo "$name"; done; true'
    names = [str(path) for path in site.rglob("*") if path.is_file()]
    names += map(str, (site / "warehouse/tables").iterdir())
    who = {"user": pwd.getpwnam("nobody").pw_uid, "group": grp.getgrnam(group).gr_gid, "extra_groups": []}
    found = subprocess.run(
        ["sh", "-c", script, "sh", *names], cwd="/", capture_output=True, text=True, check=True, **who
    )
    return {str(Path(name).relative_to(site)) for name in found.stdout.splitlines()}


@needs_root
def test_the_group_reads_the_reports_and_tables_of_every_publication_and_nothing_else(registry):
    site = registry.site
    registry.settings(f'[access]\ngroup = "{GROUP}"')
    build(site)
    registry.write("rnfl/more.csv", [scan_row("a", "OS")])
    build(site)
    cli("snapshot", site, "paper")
    found = readable_by(GROUP, site)
    frozen = {name.removeprefix("warehouse/snapshots/paper/") for name in found if "snapshots/" in name}
    found = {name for name in found if "snapshots/" not in name}
    assert {"registry.duckdb", "reports/index.html", "warehouse/tables/field_pairs.parquet"} <= frozen
    assert {"registry.duckdb", "reports/index.html", "warehouse/tables/field_pairs.parquet"} <= found
    assert found >= {str(path.relative_to(site)) for path in (site / "reports").rglob("*") if path.is_file()}
    assert all(name.startswith(("reports/", "registry.duckdb")) or Path(name).parent.name == "tables" for name in found)
    assert not readable_by(OTHER_GROUP, site)
    registry.settings("")
    assert "Nothing has changed" in cli("run", site, "--only", "cohort") and not readable_by(GROUP, site)


@needs_root
def test_a_damaged_snapshot_does_not_keep_a_withdrawals_publication_from_the_group(registry):
    registry.settings(f'[access]\ngroup = "{GROUP}"')
    damaged = snapshots.take(build(registry.site), "paper")
    (damaged / "warehouse/tables/fields.parquet").write_bytes(b"cut")
    registry.private("withdrawn", [{"patient_id": "a"}])
    with pytest.raises(ArcuateError, match="The snapshot paper is damaged"):
        build(registry.site)
    assert {"registry.duckdb", "warehouse/tables/field_pairs.parquet"} <= readable_by(GROUP, registry.site)


@needs_root
def test_a_folder_that_alone_guards_the_exports_is_not_opened(registry):
    registry.settings(f'[access]\ngroup = "{GROUP}"')
    (registry.site / "exports").chmod(0o755)
    assert "cannot enter" in cli("run", registry.site, "--only", "cohort") and not readable_by(GROUP, registry.site)


def test_an_unknown_group_is_named(registry):
    registry.settings('[access]\ngroup = "no-such-group"')
    with pytest.raises(ArcuateError, match=r"access\.group: this machine has no group"):
        build(registry.site)
