"""One person is one patient, and the user's lists fail closed."""

import os

import pytest

from arcuate.assets.core import store
from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.reuse import why_stale
from arcuate.assets.core.site import Site
from arcuate.assets.ingest.identity.spoiled import KnownIds
from arcuate.pipelines.checking import check
from tests import formats
from tests.ingest.test_formats import full_field
from tests.support import begin, build, check_of, everything_in, field_row, key_of, picture, published, rim_row, stored

IDS = ["0012345", "0067890", "AB-1001"]


@pytest.fixture
def site(registry):
    registry.paired(IDS)
    (registry.site / "private").mkdir()
    return registry.site


def people(site, **options):
    build(site, until="people", **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0012345\n0067890\npatient_id\n", "above the header"),
        ("RJ 1201\npatient_id\n0012345\n0067890\n", "above the header"),
        ("Withdrawn 0055555\npatient_id\n0012345\n0067890\n", "above the header"),
        ("patient_id,\n0012345,0055555\n0067890,\n", "no heading"),
        ("0012345\n0067890\n", "header patient_id"),
        ("patient_id\n0012345\n", "lost 1 of the 2 entries"),
        ("patient_id\n", "lost 2 of the 2"),
        ("", "lost 2 of the 2"),
        (None, "lost 2 of the 2"),
    ],
)
def test_a_list_that_was_sorted_or_cut_readmits_nobody(site, text, message):
    path = site / "private/withdrawn.csv"
    path.write_text("Withdrawn by letter, 3 May 2024\npatient_id\n0012345\n0067890\n")
    people(site)
    path.unlink() if text is None else path.write_text(text)
    for _ in range(2):
        with pytest.raises(ArcuateError, match=message):
            people(site)
    path.write_text("patient_id\n67890\n12345\n")  # as a spreadsheet saves it
    people(site)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("private/withdrawn.csv", "patient_id\n0012345\n0067890"),
        ("private/crosswalk.csv", "patient_id,same_as\nx1,0012345\nx2,0067890"),
        ("private/excluded.csv", "patient_id,reason\n0012345,lid\n0067890,lid"),
        ("private/labels.csv", "patient_id,eye,diagnosis\n0012345,OD,normal\n0012345,OS,normal"),
        ("excluded_codes.csv", "feed,group,prefix\ndiagnoses,a,H46\ndiagnoses,b,H47"),
    ],
)
def test_each_list_stops_at_a_loss_until_a_run_accepts_it(site, name, text):
    (site / name).write_text(text)
    people(site)
    (site / name).write_text(text.rpartition("\n")[0])
    assert not check(begin(site).site, accept_shrink=False) and check(begin(site).site, accept_shrink=True)
    with pytest.raises(ArcuateError, match=f"{name} has lost 1 .*--accept-shrink"):
        people(site)
    people(site, accept_shrink=True)
    people(site)
    (site / name).unlink()
    (site / name).symlink_to("unmounted/list.csv")
    with pytest.raises(ArcuateError, match="link to a file that is not there"):
        people(site, accept_shrink=True)


def test_an_edit_that_keeps_size_and_time_is_seen(site):
    path = site / "private/excluded.csv"
    path.write_text("patient_id,reason\n9999999,lid\n")
    assert why_stale(build(site), ["field_pairs"]) is None
    assert "some rows name nobody" in (site / "reports/index.html").read_text()
    before = path.stat()
    path.write_text("patient_id,reason\n0012345,lid\n")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert why_stale(begin(site), ["field_pairs"]) == "settings/cohort has changed"
    build(site, accept_shrink=True)
    assert len(published(site, "field_pairs")) == 2


@pytest.mark.parametrize(
    "entry",
    [
        "0012345 (by phone)",
        "MRN 0012345",
        "001-2345",
        "OO12345",
        "ab1001",
        "1001",
        "AB-1001_phoned2024",
        "Doe-0012345-24",
        "KEY",
    ],
)
@pytest.mark.parametrize("name", ["withdrawn", "excluded"])
def test_an_entry_that_looks_like_a_spoiled_id_stops_the_run_until_it_is_mended(registry, site, name, entry):
    entry = key_of(site)(IDS[0]) if entry == "KEY" else entry
    registry.private(name, [{"patient_id": entry, "reason": "asked"}])
    with pytest.raises(ArcuateError, match=f"{name}.csv, row 2: the id looks like a spoiled") as raised:
        people(site)
    verdict = check_of(store.require(Site.open(site), "people"), "list_ids_match")
    assert entry not in verdict.message and entry in verdict.detail and verdict.detail in str(raised.value)
    registry.private(name, [{"patient_id": IDS[0], "reason": "asked"}])
    assert registry.paired_ids(IDS) == IDS[1:]


def test_a_withdrawal_is_remembered_though_its_run_failed(registry, site):
    registry.private("withdrawn", [{"patient_id": IDS[0]}])
    broken = registry.write("mrw", [rim_row(date="01/02/2020")])
    with pytest.raises(ArcuateError, match="date_order"):
        people(site)
    broken.unlink()
    (site / "private/withdrawn.csv").write_text("")
    with pytest.raises(ArcuateError, match="has lost 1"):
        people(site)


@pytest.mark.parametrize("name", ["private/Withdrawn.csv", "private/withdrawn.csv.txt", "withdrawn.xlsx"])
def test_a_list_under_a_near_name_stops_the_run(site, name):
    people(site)
    (site / name).write_text(f"patient_id\n{IDS[0]}")
    with pytest.raises(ArcuateError, match=f"{name} is not read"):
        people(site)


def test_a_manual_exclusion_that_fits_no_test_is_reported(registry, site):
    registry.private(
        "excluded", [{"patient_id": IDS[0], "reason": "lid", "date": day} for day in ("2020-06-15", "2020-06-16")]
    )
    build(site)
    assert "fit none of their patient&#39;s tests, from row 3" in (site / "reports/index.html").read_text()


def test_ids_that_are_merely_alike_are_not_spoiled():
    known = KnownIds(["12-3", "A1234", "100000", "1234567890123456"])
    assert not [
        *known.meant_by("1-24"),
        *known.other_spellings("1-23"),
        *known.meant_by("B1234"),
        *known.meant_by("100001"),
    ]
    assert [*known.other_spellings("1e5"), *known.other_spellings("1234567890123450")] == ["100000", "1234567890123456"]
    assert list(known.other_spellings("A001234")) == ["A1234"]


def test_a_withdrawn_id_leaves_every_cache_even_as_a_files_name(registry):
    gone, site = "7700123", registry.site
    registry.settings(
        "[exports]\nmax_rejected_fraction = 0.9\n[exports.photos]\n"
        r"file_pattern = '(?P<patient_id>\d+)_(?P<eye>O[DS])_(?P<date>\d{8})'"
    )
    for patient in (gone, "8800123"):
        formats.save_dicom(formats.opv(full_field(patient, "OD")), registry.path(f"sap/{patient}.dcm"))
        registry.path(f"sap/{patient}/broken.dcm").write_text("cut")
        picture(patient).save(registry.path(f"photos/{patient}_OD_20200615.png"))
        picture((patient, 1)).save(registry.path(f"photos/{patient}.png"))
        for name in ("own", "listed"):
            dataset = formats.photograph(picture((patient, name)), patient, "R", "20200615")
            formats.save_dicom(dataset, registry.path(f"photos/{patient}-{name}.dcm"))
        rows = [
            {"patient_id": patient, "eye": "OD", "date": "2020-06-15", "file": patient + end}
            for end in (".png", "-listed.dcm")
        ]
        registry.write(f"photos/{patient}.csv", rows)

    def holders():
        files = (path for path in site.rglob("*") if path.is_file() and "exports" not in path.parts)
        return [path.name for path in files if gone.encode() in everything_in(path) + str(path).encode()]

    build(site)
    assert len(holders()) > 3
    registry.private("withdrawn", [{"patient_id": gone}])
    build(site)
    assert holders() == ["withdrawn.csv"] and len(list(site.glob("private/cache/views/*.npy"))) == 4
    assert [row["withdrawn"] for row in published(site, "feeds") if row["files"]] == [2, 4]
    assert "name nobody" not in (site / "reports/index.html").read_text()


@pytest.mark.parametrize("later", ["12345", "012345.0", "001-2345", "MRN0012345"])
def test_without_a_patients_feed_two_spellings_of_an_id_stop_the_run(registry, later):
    registry.write("sap/2019.csv", [field_row(IDS[0], age=60)])
    registry.write("sap/2020.csv", [field_row(later, age=60)])
    with pytest.raises(ArcuateError, match="one_id_each"):
        people(registry.site)
    registry.private("crosswalk", [{"patient_id": later, "same_as": IDS[0]}])
    people(registry.site)
    assert len(stored(registry.site, "people")) == 1


@pytest.mark.parametrize(("born", "is_one_person"), [("1950-03-04", True), ("1950", True), ("1961-07-08", False)])
def test_listed_ids_that_differ_in_zeros_are_told_apart_by_birth(registry, born, is_one_person):
    registry.write(
        "patients", [{"patient_id": "012", "birth_date": "1950-03-04"}, {"patient_id": "12", "birth_date": born}]
    )
    registry.write("mrw", [rim_row("012"), rim_row("12")])
    if is_one_person:
        with pytest.raises(ArcuateError, match="link the exported id to itself"):
            people(registry.site)
        registry.private("crosswalk", [{"patient_id": name, "same_as": name} for name in ("012", "12")])
    people(registry.site)
    assert len(stored(registry.site, "people")) == 2


def test_a_tests_own_birth_date_and_issuer_are_held_against_the_patients(registry):
    patients = {"a": ("1950-03-04", "NORTH"), "b": ("1950", ""), "c": ("1950-03-04", "")}
    registry.write(
        "patients", [{"patient_id": n, "birth_date": born, "issuer": by} for n, (born, by) in patients.items()]
    )
    tests = [
        ("a", "1950-03-04", "north", None),
        ("a", "1950-04-03", "", "other_person"),
        ("a", "1950-03-04", "SOUTH", "other_person"),
        ("a", "1900-01-01", "", None),
        ("a", "withheld", "", None),
        ("b", "1950-07-08", "north", None),
        ("b", "1951-07-08", "north", "other_person"),
        ("c", "", "north", None),
        ("c", "1950-03-04", "HFA 3", None),
        ("c", "", "SOUTH", "other_person"),
        ("c", "", "North", None),
    ]
    registry.write("sap", [field_row(n, birth_date=born, issuer=by) for n, born, by, _ in tests])
    assert registry.exclusions("field_sap") == [test[-1] for test in tests]
    registry.settings(
        '[exports.sap]\ncompare_birth_dates = false\nwords = { issuer = { SOUTH = "north", "HFA 3" = "north" } }'
    )
    assert set(registry.exclusions("field_sap")) == {None}


def test_placeholder_birth_dates_and_impossible_ages_are_unknown(registry):
    births = ["1901-01-01", "1753-01-01", "0001-01-01", "0000-00-00", "1904-06-15", "1904-06-16", "1970-01-01"]
    registry.write("patients", [{"patient_id": f"p{n}", "birth_date": born} for n, born in enumerate(births)])
    registry.write("sap", [field_row(f"p{n}") for n in range(len(births))])
    assert registry.exclusions("field_sap") == ["age_unknown"] * 5 + [None] * 2
