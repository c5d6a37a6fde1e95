"""Each word from outside is looked up, and a miss is never given a default."""

import pytest

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.ingest.parsing import vocabularies
from arcuate.assets.ingest.parsing.codes import codes_in
from arcuate.assets.ingest.parsing.words import UnknownWord
from tests import formats
from tests.support import build, check_of, field_row, parsed, picture, raw, scan_row, stored


@pytest.mark.parametrize(
    ("parser", "meanings"),
    [
        (vocabularies.SEX, {"F": "female", "8507.0": "male", "Unknown": None, "1": "?", "0": "?", "Declined": "?"}),
        (vocabularies.GROUP, {"WHITE": "White", "38003579": "Asian", "8552": None, "2100000001": "?", "Mr Doe": "?"}),
        (vocabularies.pattern, {"Central 24-2 Threshold": "24-2", "SS-24-2C Thr": "24-2C", "10-2": "other", "25": "?"}),
        (
            vocabularies.STRATEGY,
            {"SITA-Std": "standard", "SITAFaster": "faster", "SITA-SWAP": "other", "ZATA Fast": "?"},
        ),
        (vocabularies.HEMIFIELD_TEST, {"General Reduction of Sensitivity": "other", "not within limits": "?"}),
        (vocabularies.psd_level, {"P < 0.5%": 0.5, "3.7": 3.7, "25": 25, "n.s.": 0, "0.2": "?", "99": "?", ">2%": "?"}),
        (vocabularies.SCAN_TYPE, {"OCT Circle Scan": "classic", "OCT B-Scan": "other", "semicircle": "?"}),
        (vocabularies.IMAGE_TYPE, {"Color fundus photo": "colour", "FAF": "other", "IR image": "other", "??": "?"}),
    ],
)
def test_words_are_looked_up(parser, meanings):
    def look_up(word):
        try:
            return parser(word)
        except UnknownWord:
            return "?"

    assert {word: look_up(word) for word in meanings} == meanings


def test_a_miss_is_counted_and_named_and_the_setting_maps_it(registry):
    registry.patients("ab")
    registry.write("sap", [field_row("a", pattern="Zentral"), field_row("b", strategy="ZATA Fast", ght="?")])
    assert registry.exclusions("field_sap") == ["field_type"] * 2
    check = check_of(raw(registry.site, "sap"), "words_known")
    assert "1 records have a word for pattern" in check.message and "[exports.sap.words]" in check.message
    assert 'pattern = { "Zentral" = "24-2" }' in check.detail and "Zentral" not in check.message
    registry.settings('[exports.sap.words]\npattern = { zentral = "24-2" }\nstrategy = { "ZATA Fast" = "SITA Fast" }')
    assert registry.exclusions("field_sap") == [None] * 2


@pytest.mark.parametrize(
    ("words", "message"),
    [('sx = { 1 = "male" }', 'Did you mean "sex"'), ('sex = { 1 = "mail" }', '"mail" is not a sex')],
)
def test_a_slip_in_the_words_is_named(registry, words, message):
    registry.settings(f"[exports.patients.words]\n{words}")
    with pytest.raises(ArcuateError, match=message):
        raw(registry.site, "patients")


def test_a_strategy_in_the_patterns_name_counts(registry):
    registry.patients(["p1"])
    names = ["SS-24-2 Thr", "FT-24-2 Thr", "SSW-24-2 Thr", "24-2 SITA Faster"]
    registry.write("sap", [field_row(pattern=name, fixation_losses="0/0") for name in names])
    assert registry.exclusions("field_sap") == ["reliability_unknown", "field_type", "field_type", None]


def test_omops_concepts_come_first_and_its_source_values_fill_their_gaps(registry):
    rows = [(8532, "2", 38003599, "x"), (0, "M", 2100000001, "Asian"), (0, "", 0, "")]
    names = ("gender_concept_id", "gender_source_value", "race_concept_id", "race_source_value")
    registry.write(
        "patients", [{"person_id": 1, "year_of_birth": 1950} | dict(zip(names, row, strict=True)) for row in rows]
    )
    assert [
        (row["sex"], row["race"], row["unknown_words"]) for row in parsed(registry.site, "patients").to_pylist()
    ] == [("female", "Black or African American", None), ("male", "Asian", "race=2100000001"), (None, None, None)]


def test_only_a_single_colour_fundus_photograph_counts(registry):
    registry.patients("a")
    kinds = {
        "0-plain": {},
        "1-colour": {"ImageType": ["ORIGINAL", "PRIMARY", "", "COLOR"]},
        "2-montage": {"ImageType": ["DERIVED", "PRIMARY", "MONTAGE", "COLOR"]},
        "3-autofluorescence": {"ImageType": ["ORIGINAL", "PRIMARY", "", "AUTOFLUORESCENCE"]},
        "4-unknown": {"ImageType": ["ORIGINAL", "PRIMARY", "", "VENDOR X"]},
        "5-ultrasound": {"Modality": "US", "ImageLaterality": ""},
        "6-laser": {"AcquisitionDeviceTypeCodeSequence": [formats.item(CodeValue="392001008")]},
        "7-dye": {"ContrastBolusAgentSequence": [formats.item(CodeMeaning="Fluorescein")]},
        "7-frames": {"NumberOfFrames": 2},
    }
    for name, tags in kinds.items():
        dataset = formats.photograph(picture(name), "a", "L", "20200615")
        dataset.update(tags)
        formats.save_dicom(dataset, registry.path(f"photos/{name}"))
    for mode in ("L", "RGB"):
        picture(mode, 128).convert("L").convert(mode).save(registry.path(f"photos/{mode}.jpg"))
    registry.write(
        "photos", [{"patient_id": "a", "eye": "OD", "date": "2020-06-15", "file": f"{m}.jpg"} for m in ("L", "RGB")]
    )
    assert registry.exclusions("photo_images") == [None] * 2 + ["photo_type"] * 9
    assert raw(registry.site, "photos").facts["unreadable"] == 0


@pytest.mark.parametrize(
    ("feed", "cell", "expected"),
    [
        ("diagnoses", "H36.0* E11.35†", [("ICD", "H360"), ("ICD", "E1135")]),
        ("diagnoses", "H46X, G35.X; H40.11-", [("ICD", "H46"), ("ICD", "G35"), ("ICD", "H4011")]),
        ("diagnoses", "H40.10X1|23986001", [("ICD", "H4010X1"), ("SNOMED", "23986001")]),
        ("diagnoses", "361.X glaucoma", [(None, "361"), (None, "GLAUCOMA")]),
        ("procedures", "67228-50-LT 0191T", [("CPT", "67228"), ("CPT", "0191T")]),
        ("procedures", "0DTJ4ZZ 0210093", [("ICD-10-PCS", "0DTJ4ZZ"), ("ICD-10-PCS", "0210093")]),
        (
            "procedures",
            "14.24 8.2 C82.1",
            [("ICD-9 procedures", "1424"), ("ICD-9 procedures", "082"), ("OPCS-4", "C821")],
        ),
    ],
)
def test_a_codes_system_is_known_by_its_shape(feed, cell, expected):
    assert codes_in(cell, feed) == expected


def test_each_system_is_matched_against_its_own_entries(registry):
    codes = {"a": "085E3ZZ", "b": "14.41", "c": "14410", "d": "0DTJ4ZZ", "e": "", "f": "C82.1", "g": "C82.2"}
    registry.paired(list(codes))
    registry.write("procedures", [{"patient_id": name, "code": code} for name, code in codes.items()])
    with pytest.raises(ArcuateError, match="2 codes are OPCS-4"):
        build(registry.site)
    rows = ["feed,group,prefix", "procedures,laser,085E 14.4 C82.1"]
    (registry.site / "excluded_codes.csv").write_text("\n".join([*rows, "procedures,laser,67228"]))
    assert registry.paired_ids(codes) == ["c", "d", "e", "g"]


def test_unreadable_codes_count_towards_the_limit(registry):
    registry.write("diagnoses", [{"patient_id": "a", "code": code} for code in ("H40.9", "361", "glaucoma")])
    assert "66.7%" in check_of(raw(registry.site, "diagnoses"), "readable").message


@pytest.mark.parametrize(
    ("code", "psd_p", "diagnosis"),
    [
        ("H47.231", 1, "glaucoma"),
        ("377.14", 3.7, "glaucoma"),
        ("H47.231", 25, "suspect"),
        ("Z01.00", 25, "normal"),
        ("Z01.00", 0.2, "unclassified"),
    ],
)
def test_glaucomatous_atrophy_and_levels_that_are_not_printed(registry, code, psd_p, diagnosis):
    registry.patients(["p1"])
    registry.write("sap", [field_row(date=date, psd_p=psd_p, ght="WNL") for date in ("2020-06-15", "2020-09-15")])
    registry.write("rnfl", [scan_row()])
    registry.write("diagnoses", [{"patient_id": "p1", "code": code}])
    build(registry.site, until="field_pairs")
    assert [pair["diagnosis"] for pair in stored(registry.site, "field_pairs")] == [diagnosis]
