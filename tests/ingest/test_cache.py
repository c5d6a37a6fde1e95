"""A damaged file under private/cache is noticed, and made again from the exports."""

import shutil

import pytest

from arcuate.assets.core.reuse import why_stale
from arcuate.assets.ingest.cache import parts, points
from tests.support import EDGE, begin, build, parsed, published, scan_row

PAIRS = ["field_pairs", "photo_pairs"]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    site = tmp_path_factory.mktemp("sound")
    shutil.copytree(EDGE / "exports", site / "exports")
    build(site)
    return site


def cut_short(content):
    return content[: len(content) // 2]


def one_byte_flipped(content):
    flipped = bytearray(content)
    flipped[len(content) // 2] ^= 0xFF
    return bytes(flipped)


def contents(site, pattern):
    return sorted(path.read_bytes() for path in (site / "private/cache").glob(pattern))


@pytest.mark.parametrize("damage", [cut_short, one_byte_flipped])
@pytest.mark.parametrize(
    ("pattern", "table"),
    [("sap/*.parquet", "raw_sap"), ("rnfl/*.points", "raw_rnfl"), ("views/*.npy", "raw_photos")],
    ids=["part", "points", "view"],
)
def test_a_damaged_file_is_noticed_and_rebuilt_to_the_same_pairs(sound, tmp_path, pattern, table, damage):
    site = shutil.copytree(sound, tmp_path / "site", symlinks=True)
    build(site)  # a copy's exports have new times, and the damage must be all that is new
    assert why_stale(begin(site), PAIRS) is None
    path = min((site / "private/cache").glob(pattern))
    path.write_bytes(damage(path.read_bytes()))
    assert why_stale(begin(site), PAIRS) == f"{table} is damaged"

    assert why_stale(build(site), PAIRS) is None
    assert contents(site, pattern) == contents(sound, pattern)
    for name in PAIRS:
        assert str(published(site, name)) == str(published(sound, name)) and published(site, name)


def test_large_feeds_are_read_alike_by_worker_processes(registry, monkeypatch):
    monkeypatch.setattr(parts, "BYTES_WORTH_PROCESSES", 0)
    monkeypatch.setattr(parts, "cores", lambda: 2)
    rows = [scan_row("a"), scan_row("b", rnfl_7=81.5)]
    for row in rows:
        registry.write(f"rnfl/{row['patient_id']}.csv", [row | {"age": 50}])
    found = points.fetch(begin(registry.site).site, "rnfl", parsed(registry.site, "rnfl"))
    assert found.tolist() == [[row[f"rnfl_{number}"] for number in range(1, 769)] for row in rows]
