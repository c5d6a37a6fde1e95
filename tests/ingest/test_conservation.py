"""Every file and row is kept, set aside with a reason, or passed over and counted."""

import os
import random
import shutil
import zipfile

import pytest

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.site import FEEDS
from arcuate.assets.ingest.cache import parts
from arcuate.assets.ingest.cache.points import fetch
from arcuate.assets.ingest.parsing.vectors import STORED_VALUES
from arcuate.assets.ingest.raw import raw_table
from tests import formats
from tests.ingest.test_formats import full_field
from tests.support import (
    Registry,
    begin,
    build,
    check_of,
    field_row,
    parsed,
    picture,
    published,
    raw,
    rim_row,
    scan_row,
)

IDS = [f"{number:06}" for number in range(1, 7)]
AMBIGUOUS = "01/02/2020"


def write_file(registry, name, patient, date):
    """One export of the kind that its name says. A day of the month makes its content its own."""
    path, eye = registry.path(name), "OS"
    field = full_field(patient, eye) | {"date": date}
    if name.endswith(".xml"):
        path.write_text(formats.hfa_xml([field, field | {"patient_id": IDS[0], "eye": "OD"}]))
    elif name.startswith("sap") and name.endswith(".dcm"):
        formats.save_dicom(formats.opv(field), path)
    elif name.endswith(".dcm"):
        formats.save_dicom(formats.photograph(picture((patient, date)), patient, "L", date.replace("-", "")), path)
    elif name.endswith(".png"):
        picture((patient, date)).save(path)
    else:
        row = {"sap": field_row, "rnfl": scan_row, "mrw": rim_row}[name.split("/")[0]]
        registry.write(name, [row(patient, eye, date), row(IDS[0], "OD", date)])


class History:
    """A site's exports as people change them, by a seeded choice."""

    KINDS = ("sap/{}.csv", "sap/{}.xml", "sap/{}.dcm", "rnfl/{}.csv", "mrw/{}.csv", "photos/{}.dcm", "photos/{}.png")

    def __init__(self, registry, seed):
        self.registry, self.random, self.files, self.spoiled = registry, random.Random(seed), {}, set()
        registry.patients(IDS)
        registry.write("mrw", [rim_row(name, "OS") for name in IDS])
        registry.write("sap", [field_row(name, "OS") for name in IDS])
        registry.settings(
            "[exports]\nmax_rejected_fraction = 0.5\n[exports.photos]\n"
            r"file_pattern = '(?P<patient_id>\d{6})_(?P<eye>O[DS])_(?P<date>[\d-]+)'"
        )
        begin(registry.site).site.key()  # so that each copy of the site has the same one
        for kind in self.KINDS * 3:
            self.add(kind)

    def add(self, kind=None):
        patient, date = self.random.choice(IDS), f"2020-06-{self.random.randint(1, 28):02}"
        name = (kind or self.random.choice(self.KINDS)).format(f"{patient}_OS_{date}")
        self.files[name] = patient, date
        write_file(self.registry, name, patient, date)

    def spoil(self):
        name = self.random.choice(sorted(self.files))
        path = self.registry.path(name)
        self.spoiled.add(name)
        if self.random.random() < 0.5 and not name.endswith(".png"):
            write_file(self.registry, name, self.files[name][0], AMBIGUOUS)
        else:
            path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])

    def mend(self):
        for name in sorted(self.spoiled & set(self.files)):
            write_file(self.registry, name, *self.files[name])
        self.spoiled.clear()

    def edit_unnoticed(self):
        """Another patient's id, in a file of the same size and time."""
        path = self.registry.path(self.random.choice(sorted(self.files)))
        before, (first, second) = path.stat(), self.random.sample(IDS, 2)
        path.write_bytes(path.read_bytes().replace(first.encode(), second.encode()))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def rename(self):
        name = self.random.choice(sorted(set(self.files) - self.spoiled))
        moved = name.replace("/", "/moved/", 1)
        self.registry.path(name).replace(self.registry.path(moved))
        self.files[moved] = self.files.pop(name)

    def remove(self):
        name = self.random.choice(sorted(self.files))
        self.registry.path(name).unlink()
        del self.files[name]

    def withdraw(self):
        ids = self.random.sample(IDS, self.random.randint(0, 2))
        (self.registry.site / "private").mkdir(exist_ok=True)
        (self.registry.site / "private/withdrawn.csv").write_text("\n".join(["patient_id", *ids]))

    def change(self):
        moves = (
            self.add,
            self.spoil,
            self.spoil,
            self.mend,
            self.edit_unnoticed,
            self.rename,
            self.remove,
            self.withdraw,
        )
        for move in self.random.choices(moves, k=3):
            move()


def result_of_run(site, feed):
    table = raw(site, feed, accept_shrink=True)
    return summary(site, feed, table, table.read())


def result_of_function(site, feed):
    """Without Dagster, so no stored table is reused."""
    built = raw_table(begin(site, accept_shrink=True), feed)
    return summary(site, feed, built, built.data)


def summary(site, feed, table, records):
    """A raw table's records with their points, its counts and its verdicts, without what names a cache file."""
    kept = records.filter(records["set_aside"].is_null())
    rows = records.drop_columns([name for name in ("part", "slot", "views") if name in records.column_names])
    points = fetch(begin(site).site, feed, kept).tolist() if feed in STORED_VALUES else []
    located = zip(kept["file"].to_pylist(), kept["row"].to_pylist(), points, strict=False)
    verdicts = [(check.passed, check.message) for check in table.checks[:3]]
    return sorted(map(str, rows.to_pylist())), sorted(map(str, located)), table.facts, verdicts


def from_scratch(site, folder):
    shutil.rmtree(folder, ignore_errors=True)
    return shutil.copytree(
        site, folder, ignore=shutil.ignore_patterns("cache", "steps", "warehouse", "reports", "*.duckdb")
    )


@pytest.mark.filterwarnings("ignore:Invalid value")
@pytest.mark.parametrize("seed", range(3))
def test_any_history_of_files_and_failed_runs_ends_as_a_run_from_scratch(registry, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(parts, "FILES_A_PART", 6)
    monkeypatch.setattr(parts, "process_pool", parts.ThreadPoolExecutor)
    history, site, verdicts = History(registry, seed), registry.site, set()
    for _ in range(6):
        history.change()
        if history.random.random() < 0.3:
            with monkeypatch.context() as patch:  # a run that dies with its parts written and its index not
                patch.setattr("arcuate.assets.ingest.cache.parsed.write_index", lambda *_: 1 / 0)
                for feed in ("sap", "photos"):
                    try:
                        raw(site, feed, accept_shrink=True)
                    except ArcuateError as error:
                        assert "ZeroDivisionError" in str(error)
        fresh = from_scratch(site, tmp_path / "fresh")
        for feed in ("sap", "rnfl", "mrw", "photos"):
            first_try = result_of_run(site, feed)
            assert first_try == result_of_run(site, feed) == result_of_function(fresh, feed)
            (is_readable, _), (is_conserved, _), _ = first_try[-1]
            assert is_conserved
            verdicts.add(is_readable)
    assert verdicts == {True, False}

    history.mend()
    fresh = from_scratch(site, tmp_path / "fresh")
    for one in (site, fresh):
        build(one, accept_shrink=True)
    for table in ("field_pairs", "photo_pairs", "fields", "scans", "photographs", "attrition", "feeds"):
        assert str(published(site, table)) == str(published(fresh, table)) and published(site, table)


def test_an_ambiguous_date_holds_back_its_own_file_on_every_try(registry):
    for day, date in enumerate(["2020-06-01", AMBIGUOUS, "15/06/2020"]):
        write_file(registry, f"sap/{day}.xml", IDS[1], date)
    for _ in range(2):
        table = raw(registry.site, "sap")
        assert table.rows == 4 and check_of(table, "readable").detail.startswith("sap/1.xml: the dates")
    write_file(registry, "sap/1.xml", IDS[1], "2020-01-02")
    assert raw(registry.site, "sap").facts["kept"] == 6


def test_the_check_fails_when_a_record_has_gone_from_the_cache(registry, monkeypatch):
    registry.write("mrw", [rim_row(name) for name in IDS])
    assert check_of(raw(registry.site, "mrw"), "conserved").passed
    (part,) = registry.site.glob("private/cache/mrw/*.parquet")
    read = parts.read  # a changed file would fail its checksum, so the record is lost on the way out of it
    monkeypatch.setattr(
        parts, "read", lambda site, feed, name: read(site, feed, name).slice(1 if name == part.stem else 0)
    )
    registry.write("mrw/more.csv", [rim_row()])
    with pytest.raises(ArcuateError, match="do not add up") as raised:
        raw(registry.site, "mrw").require_sound()
    assert raised.value.detail == "mrw/mrw.csv: it should give 6 records, and the table has 5."


def test_the_feeds_table_accounts_for_every_row_and_file(registry):
    rows = ["Report of June", "", "patient_id,code,code_2", "a,H40.9,H25.1", "", "b,,", "c,H40.9,", "w,H40.9,", "d,x,"]
    registry.path("diagnoses/a.csv").write_text("\n".join(rows))
    registry.path("diagnoses/README.md").write_text("From the EHR.")
    registry.path("diagnoses/.DS_Store").write_text("")
    registry.private("withdrawn", [{"patient_id": "w"}])
    build(registry.site)
    row = published(registry.site, "feeds")[FEEDS.index("diagnoses")]
    assert {name: count for name, count in row.items() if isinstance(count, int) and count} == {
        **{"files": 2, "files_of_another_kind": 1, "hidden_files": 1, "rows_passed_over": 4},
        **{"records": 6, "kept": 3, "unreadable": 1, "withdrawn": 1, "not_of_the_feed": 1},
    }


@pytest.mark.parametrize(
    "title",
    ["Export 2020", "Generated:,2020-06-15", "Rows,120", "Site,12345", "Q1-2024,Rims", "2020-06-15,Clinic export"],
)
def test_records_above_the_header_are_counted_and_titles_are_not(registry, title):
    path = registry.write("mrw", [rim_row(name) for name in [*IDS, "zed"]])
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([title, *rows[3:], header, *rows[:3]]))
    table = raw(registry.site, "mrw")
    assert [row["row"] for row in table.read().to_pylist() if row["problem"]] == [2, 3, 4, 5]
    assert table.rows == 7 and "above the header" in check_of(table, "readable").message


@pytest.mark.parametrize(
    "name", ["many.xml", "many.zip", "table.zip", "many.7z", "table.xls", "table.csv.gpg", "table"]
)
def test_an_unreadable_file_of_many_records_cannot_pass_as_one(registry, name):
    table = registry.write("sap", [field_row(f"p{number}") for number in range(100)]).read_bytes()
    xml, path = formats.hfa_xml([full_field(patient, "OD") for patient in IDS * 3]), registry.path(f"sap/{name}")
    if name.endswith(".zip"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            members = {"a.csv": table} if name == "table.zip" else {f"{n}.dcm": b"\0" for n in range(18)}
            for member, content in members.items():
                archive.writestr(member, content)
    else:
        path.write_bytes({"many.xml": xml[:-20].encode(), "table": table}.get(name, b"\0" * len(table)))
    check = check_of(raw(registry.site, "sap"), "readable")
    assert not check.passed and check.detail.startswith(f"sap/{name}: ")


def test_one_damaged_field_among_many_is_one_record(registry):
    registry.write("sap", [field_row(f"p{number}") for number in range(30)])
    registry.path("sap/one.xml").write_text(formats.forum_xml(formats.opv(full_field("p1", "OD")))[:-20])
    table = raw(registry.site, "sap")
    table.require_sound()
    assert table.facts["unreadable"] == 1


def test_codes_are_picked_out_of_a_column_of_descriptions(registry):
    rows = [
        "patient_id,code,secondary_diagnosis",
        "a,H40.9,H46.9 - Optic neuritis",
        "b,H40.9,Cataract",
        "c,H40.9,H25.1",
    ]
    registry.path("diagnoses/a.csv").write_text("\n".join(rows))
    assert parsed(registry.site, "diagnoses")["code"].to_pylist() == ["H409", "H469", "H409", "H409", "H251"]


@pytest.mark.parametrize(
    ("header", "settings"),
    [
        ("diagnosis_code,diagnosis_code_2", ""),
        ("dx1,dx2", ""),
        ("code,Secondary Diagnosis", ""),
        ("icd_code,icd9", ""),
        ("code,code", ""),
        ("Befund 1,Befund 2", 'columns = { code = "Befund 1" }'),
        ("code,comorbidity", 'code_columns = ["Comorbidity"]'),
    ],
)
def test_every_column_of_codes_is_read(tmp_path, header, settings):
    registry = Registry(tmp_path)
    registry.settings(f"[exports.diagnoses]\n{settings}")
    rows = [f"patient_id,{header},diagnosis,ward_code", "a,H40.9,362.35,Glaucoma,H20", "b,,H46.9,Neuritis,H20"]
    registry.path("diagnoses/a.csv").write_text("\n".join(rows))
    found = [(row["patient_id"], row["code"]) for row in parsed(tmp_path, "diagnoses").to_pylist()]
    assert found == [("a", "H409"), ("a", "36235"), ("b", "H469")]
