"""Files as people save them, and files that are wrong."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.ingest.raw import raw_table
from arcuate.assets.ingest.readers.tables import delimited
from tests import formats
from tests.ingest.test_formats import FIELDS
from tests.support import Registry, begin, field_row, parsed, picture, raw, rim_row, scan_row

DAYS = {"007": "2020-06-15", "Zoë": "2020-01-02", "012": "2019-12-31"}
FEEDS = {
    "patients": [
        {"patient_id": name, "birth_date": day.replace("20", "19", 1), "sex": "F", "race": ""}
        for name, day in DAYS.items()
    ],
    "diagnoses": [{"patient_id": name, "code": "365.10", "eye": ""} for name in DAYS],
    "procedures": [{"patient_id": name, "code": "67228-LT", "eye": ""} for name in DAYS],
    "sap": [field_row(name, date=day, md=-1.25, td_1=-2.5, psd="") for name, day in DAYS.items()],
    "rnfl": [scan_row(name, date=day, quality=20.5, rnfl_1=80.5, rnfl_2="") for name, day in DAYS.items()],
    "mrw": [rim_row(name, date=day, mrw_t=150.5, mrw_n="") for name, day in DAYS.items()],
    "photos": [
        {"patient_id": name, "eye": "OD", "date": day, "file": "a.png", "stereo": ""} for name, day in DAYS.items()
    ],
}
ISO = r"(\d{4})-(\d\d)-(\d\d)"
MONTHS = {"01": "Jan", "06": "Jun", "12": "Dec"}


def on_header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


SAVED = {
    "semicolons and decimal commas": lambda text: re.sub(r"(\d)\.(\d)", r"\1,\2", text.replace(",", ";")),
    "tabs in utf-16": lambda text: text.replace(",", "\t").encode("utf-16"),
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "bom and quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text).encode("utf-8-sig"),
    "headers": on_header(lambda header: header.upper().replace("_", " ").replace(",", " , ")),
    "a wrapped heading": lambda text: text.replace("patient_id", '"Patient\nID"'),
    "title and blank rows": lambda text: "Export, of June\n\n" + text.replace("\n", "\n\n") + ",,\n",
    "joined end to end": lambda text: text + text.partition("\n")[0] + "\n",
    "trailing separators": lambda text: re.sub(r"(?<=\n)(.+)", r"\1,", text),
    "missing marks": lambda text: re.sub(r",(?=[,\n])", ",n/a", text),
    "month first": lambda text: re.sub(ISO, r"\2/\3/\1", text),
    "day first": lambda text: re.sub(ISO, r"\3.\2.\1 00:00", text),
    "month names": lambda text: re.sub(ISO, lambda m: f"{m[3]}-{MONTHS[m[2]]}-{m[1]}", text),
}


def values(site, feed):
    return parsed(site, feed).drop_columns(["row", "part"] if feed in ("sap", "rnfl") else "row").to_pylist()


def verdict(registry, feed):
    return raw(registry.site, feed).checks[0]


@pytest.mark.parametrize("feed", FEEDS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(registry, feed):
    picture(0).save(registry.path("photos/a.png"))
    path = registry.write(feed, FEEDS[feed])
    for stray in (".DS_Store", "~$open.xlsx", "Thumbs.db", "__MACOSX/x.csv"):
        registry.path(f"{feed}/{stray}").write_bytes(b"\0\1")
    text, clean = path.read_text(encoding="utf-8"), values(registry.site, feed)
    assert [(row["patient_id"], row["problem"]) for row in clean] == [(name, None) for name in DAYS]
    for name, save in SAVED.items():
        saved = save(text)
        path.write_bytes(saved if isinstance(saved, bytes) else saved.encode())
        assert values(registry.site, feed) == clean, name


@pytest.mark.parametrize(
    ("changes", "message", "cure", "column", "value"),
    [
        ({"date": "01/02/2020"}, "both month-first and day-first", 'date_order = "dmy"', "date", "2020-02-01"),
        ({"date": "19-06-15"}, "two-digit years", 'date_order = "dmy"', "date", "2015-06-19"),
        (
            {"fixation_losses": "2"},
            "counts, percents or fractions",
            'rate_unit = "percent"',
            "fixation_losses_percent",
            "2.0",
        ),
        (
            {"false_positives": "1"},
            "counts, percents or fractions",
            'rate_unit = "percent"',
            "false_positives_percent",
            "1.0",
        ),
    ],
)
def test_an_ambiguous_file_names_the_setting_that_cures_it(registry, changes, message, cure, column, value):
    registry.write("sap/2019.csv", [field_row(**changes)])
    check = verdict(registry, "sap")
    assert not check.passed and message in check.message and cure.split()[0] in check.message
    assert "sap/2019.csv" in check.detail and "2019.csv" not in check.message
    registry.settings(f"[exports.sap]\n{cure}")
    assert str(parsed(registry.site, "sap")[column][0]) == value


@pytest.mark.parametrize(
    ("given", "percents"),
    [(["0", "0"], [0, 0]), (["0.15", "1"], [15, 100]), (["1", "15"], [1, 15]), (["0/0", "3/20 xx"], [None, 15])],
)
def test_bare_rates_are_read_by_the_whole_file(registry, given, percents):
    registry.write("sap", [field_row(false_positives=text) for text in given])
    assert parsed(registry.site, "sap")["false_positives_percent"].to_pylist() == percents


def test_a_two_digit_birth_year_is_not_guessed(registry):
    registry.write("patients", [{"patient_id": "a", "birth_date": "03/24/45"}])
    assert "two-digit years" in verdict(registry, "patients").message


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"md": -91}, "md_db is impossible"),
        ({"fixation_losses": "14-Mar"}, "turned into a date"),
        ({"fixation_losses": "43904"}, "turned into a date"),
        ({"patient_id": "12,000"}, "thousands separator"),
        ({"eye": ""}, "eye is empty"),
        ({"date": "2020-02-30"}, "not a day of the calendar"),
        ({"td_9": "x"}, "a td point is not a number"),
        ({"td_9": "1e999"}, "a td point is outside"),
        ({"patient_id": "1.23457E+11"}, "scientific notation"),
    ],
)
def test_one_bad_row_is_set_aside_with_its_place(registry, changes, problem):
    path = registry.write("sap", [field_row("a"), field_row(**{"patient_id": "b"} | changes), field_row("c")])
    path.write_text("Title\n" + path.read_text())
    table = raw(registry.site, "sap")
    table.require_sound()
    (bad,) = [row for row in table.read().to_pylist() if row["set_aside"]]
    assert (table.rows, bad["file"], bad["row"]) == (3, "sap/sap.csv", 4) and problem in bad["problem"]


def test_rows_keep_their_numbers_across_blocks_and_ragged_rows(registry, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 600)
    path = registry.write("mrw", [rim_row(str(n)) for n in range(2, 100)])
    path.write_text(re.sub(r"(?m)^(\d*7,OD),.*$", r"\1", path.read_text()))
    rows = parsed(registry.site, "mrw").to_pylist()
    assert [(int(row["patient_id"]), bool(row["problem"])) for row in rows] == [
        (row["row"], row["row"] % 10 == 7) for row in rows
    ]
    assert len(rows) == 98


def test_an_open_quote_cannot_swallow_rows(registry):
    registry.path("diagnoses/a.csv").write_text('patient_id,code,note\na,H40.9,"oops\nb,H33.0,x\nc,H33.0,x\n')
    assert "opens a quote" in verdict(registry, "diagnoses").message


def test_too_many_bad_rows_in_one_file_stop_the_run(registry):
    registry.write("mrw/good.csv", [rim_row(f"p{n}") for n in range(200)])
    registry.write("mrw/bad.csv", [rim_row(eye="?" if n < 2 else "OD") for n in range(10)])
    check = verdict(registry, "mrw")
    assert not check.passed and "20.0%" in check.message and "limit of 5%" in check.message
    assert check.detail.splitlines() == [
        "mrw/bad.csv: 2 of its 10 records are unreadable (20.0%).",
        'mrw/bad.csv, rows 2, 3: eye is not OD, OS, R, L, Right or Left. Found: "?".',
    ]
    registry.settings("[exports]\nmax_rejected_fraction = 0.2")
    assert verdict(registry, "mrw").passed


def test_one_bad_file_is_counted_but_a_large_broken_table_stops_the_run(registry):
    registry.write("mrw/good.csv", [rim_row(f"p{n}") for n in range(200)])
    registry.path("mrw/broken.parquet").write_bytes(b"PAR1")
    assert verdict(registry, "mrw").passed and raw(registry.site, "mrw").facts["unreadable"] == 1
    registry.path("mrw/broken.parquet").write_bytes(b"PAR1" * 5000)
    assert not verdict(registry, "mrw").passed


@pytest.mark.parametrize("name", ["link.csv", "2021"])
def test_a_link_to_nowhere_may_hide_any_number_of_records(registry, name):
    registry.write("mrw", [rim_row(f"p{n}") for n in range(200)])
    registry.path(f"mrw/{name}").symlink_to("unmounted")
    assert "a link leads nowhere" in verdict(registry, "mrw").message


def test_a_ragged_row_does_not_sway_the_files_units(registry):
    path = registry.write("sap", [field_row(f"p{n}") for n in range(30)])
    path.write_text(path.read_text().replace("1/14", "1,14", 1))
    assert verdict(registry, "sap").passed


def test_a_file_name_keeps_its_letters(registry):
    name = "Mu\u0308ller N\u00ba 1.png"
    picture(0).save(registry.path(f"photos/{name}"))
    registry.write("photos", [{"patient_id": "a", "eye": "OD", "date": "2020-06-15", "file": name}])
    assert parsed(registry.site, "photos")["problem"].to_pylist() == [None]


def test_the_wrong_unit_fails_the_expectations(registry):
    registry.write("mrw", [rim_row(f"p{n}", mrw_global=0.25) for n in range(30)])
    with pytest.raises(ArcuateError, match="global_um has a median outside"):
        raw(registry.site, "mrw").require_sound()


def test_a_feed_of_right_eyes_gives_a_warning(registry):
    registry.write("mrw", [rim_row(f"p{n}") for n in range(100)])
    table = raw(registry.site, "mrw")
    table.require_sound()
    assert [check.name for check in table.checks if not check.passed] == ["eye_balance"]


def test_input_past_a_limit_is_refused(registry, tmp_path):
    registry.path("sap/deep.xml").write_text("<a>" * 100_000)
    registry.path("sap/entity.xml").write_text('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>')
    with registry.path("sap/huge.dcm").open("wb") as file:
        file.truncate(300 << 20)
    for row, words in zip(
        parsed(registry.site, "sap").to_pylist(), ("nests deeper", "entities", "over the limit"), strict=True
    ):
        assert words in row["problem"]
    picture(0).save(tmp_path / "outside.png")
    registry.path("photos/link.png").symlink_to(tmp_path / "outside.png")
    Image.new("1", (11_000, 11_000)).save(registry.path("photos/vast.png"))
    files = {
        "../../../outside.png": "outside exports",
        str(tmp_path / "outside.png"): "outside exports",
        "link.png": "outside exports",
        "vast.png": "megapixels",
        "gone.png": "not there",
    }
    registry.write("photos", [{"patient_id": "a", "eye": "OD", "date": "2020-06-15", "file": name} for name in files])
    for row, words in zip(parsed(registry.site, "photos").to_pylist(), files.values(), strict=True):
        assert words in row["problem"]


def samples(folder):
    registry = Registry(folder)
    formats.save_dicom(formats.opv(FIELDS[0]), registry.path("sap/a.dcm"))
    registry.path("sap/a.xml").write_text(formats.forum_xml(formats.opv(FIELDS[0])))
    registry.path("sap/b.xml").write_text(formats.hfa_xml(FIELDS[:2]))
    formats.save_dicom(formats.photograph(picture(0, 16, 16), "a", "L", "20200615"), registry.path("photos/a.dcm"))
    for feed, rows in FEEDS.items():
        registry.write(feed, rows)
    return {str(path.relative_to(folder / "exports")): path.read_bytes() for path in sorted(folder.rglob("*.*"))}


def test_any_damage_ends_in_rows_or_a_refusal(tmp_path_factory):
    files = samples(tmp_path_factory.mktemp("samples"))
    junk = st.one_of(st.binary(max_size=6), st.text(',;"\n\r\t-/.<0eé٣', max_size=6).map(str.encode))

    @settings(max_examples=250)
    @given(
        st.sampled_from(list(files)),
        st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), junk), min_size=1, max_size=4),
    )
    def check(name, edits):
        content = files[name]
        for share, length, inserted in edits:
            place = int(share * len(content))
            content = content[:place] + inserted + content[place + length :]
        registry, feed = Registry(tmp_path_factory.mktemp("damaged")), name.split("/")[0]
        registry.path(name).write_bytes(content)
        built = raw_table(begin(registry.site), feed)
        rows, (readable, conserved, *_) = built.data.to_pylist(), built.checks
        is_only_a_header = name.endswith(".csv") and len(content.strip(b', \r\n"').splitlines()) == 1
        assert rows or built.facts["files_of_another_kind"] or not readable.passed or is_only_a_header
        assert all(row["set_aside"] or row["patient_key"] for row in rows)
        assert not readable.passed or conserved.passed or b'"' in content  # what is read adds up

    check()
