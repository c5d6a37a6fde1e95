"""When stored work is current, and when it is not."""

import shutil

import pyarrow as pa
import pytest

from arcuate.assets.core import sources
from arcuate.assets.core.reuse import why_stale
from arcuate.assets.core.schema import NUMBER, Column, conform, from_columns, from_rows
from arcuate.pipelines.runner import last_tables
from tests.support import begin, build, cli, configure, published, small_site, sql


def cut(path):
    path.write_bytes(b"")


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Each test leaves it whole again."""
    site = small_site(tmp_path_factory.mktemp("reuse"), 60, 0, field='models = ["linear"]')
    build(site, "main")
    return site


def results(site):
    tables = ("field_pairs", "field_predictions", "field_metrics", "metrics_history", "promotions")
    assert sql(site, "SELECT count(*) FROM field_metrics") == [(len(published(site, "field_metrics")),)]
    assert "Pointwise error by stage" in (site / "reports/index.html").read_text()
    return [published(site, name) for name in tables]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("private/steps", shutil.rmtree),
        ("private/steps/people/*.parquet", flip_a_byte),
        ("private/steps/field_sap/manifest.json", cut),
        ("warehouse/models/field/linear-*/weights.safetensors", flip_a_byte),
        ("registry.duckdb", cut),
        ("warehouse/tables/metrics_history.parquet", cut),
        ("warehouse/publication.json", cut),
        ("warehouse/publications", shutil.rmtree),
    ],
)
def test_what_is_lost_or_damaged_is_noticed_and_made_again(site, pattern, damage):
    before = results(site)
    assert why_stale(begin(site), last_tables("main")) is None
    (path,) = site.glob(pattern)
    damage(path)
    assert why_stale(begin(site), last_tables("main"))
    build(site, "main")
    assert results(site) == before


def test_the_command_line_asks_the_same_question(site):
    assert "Nothing has changed" in cli("run", site, "--profile", "quick")
    cut(site / "registry.duckdb")
    assert "Nothing has changed" not in cli("run", site) and results(site)


def test_a_setting_has_one_version_however_it_was_given(tmp_path):
    (tmp_path / "exports").mkdir()

    def versions(**options):
        return {key: source.version for key, source in sources.current(begin(tmp_path, **options)).items()}

    configure(tmp_path)
    by_default = versions()
    configure(tmp_path, profile="paper", more="[cohort]\nmax_fixation_losses_percent = 33.0")
    assert versions(profile="quick") == by_default != versions()


def test_a_misspelt_column_is_an_error():
    schema = (Column("md_db", NUMBER, "Mean deviation"),)
    with pytest.raises(KeyError, match="lacks md_db"):
        conform(pa.table({"md_bd": [1.0]}), schema)
    with pytest.raises(KeyError, match="no md_bd"):
        from_rows([{"md_bd": 1.0}], schema)
    with pytest.raises(KeyError, match="no md_bd"):
        from_columns({"md_bd": [1.0]}, schema)
