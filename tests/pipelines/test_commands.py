import re
import stat
import subprocess
import sys
import tomllib

import pytest

from arcuate.assets.core.errors import ArcuateError
from arcuate.assets.core.settings_file import load_settings
from arcuate.assets.ingest.parsing import records
from arcuate.assets.studies import STUDIES
from arcuate.pipelines.checking import check
from arcuate.pipelines.runner import run_job
from arcuate.pipelines.tracing import trace
from tests import formats
from tests.ingest.test_formats import full_field
from tests.support import ROOT, begin, build, cli, everything_in, field_row, picture, rim_row, scan_row


def test_init_writes_every_setting_at_its_default(tmp_path):
    cli("init", tmp_path)
    sections = {study.name: study.settings_class for study in STUDIES}
    settings = load_settings(tmp_path / "arcuate.toml", sections, {})
    all_settings = type(settings)
    assert settings == all_settings()
    assert "There are no exports" in cli("run", tmp_path, ok=False)
    lines = (tmp_path / "arcuate.toml").read_text().splitlines()[1:]

    def uncommented(lines):
        return tomllib.loads("\n".join(line.removeprefix("# ") for line in lines))

    defaults = uncommented(line for line in lines if "# example" not in line and "tuned_backbones" not in line)
    assert all_settings.model_validate(defaults) == all_settings()
    all_settings.model_validate(uncommented(lines))
    named = set(re.findall(r"(\w+) = ", "\n".join(lines)))
    for section in all_settings.model_json_schema()["$defs"].values():
        assert {name for name, about in section["properties"].items() if "$ref" not in about} <= named


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[field]\nmax_epoch = 3", 'Did you mean "max_epochs"'),
        ("[feild]", 'Did you mean "field"'),
        ("[split\n", "not valid TOML"),
        ('[field]\nmodels = ["resnet"]', "field.models"),
    ],
)
def test_a_mistake_in_the_settings_is_named(registry, text, message):
    registry.settings(text)
    with pytest.raises(ArcuateError, match=message):
        begin(registry.site)


def test_an_unchanged_site_starts_no_run_and_loads_no_dagster(trained_once):
    code = "import sys; from arcuate.pipelines.cli import main\n"
    code += "try: main()\nfinally: assert not {'dagster', 'torch'} & set(sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, "run", trained_once], capture_output=True, text=True, check=True)
    assert (
        "Nothing has changed" in done.stdout
        and "pointwise MAE, dB (simulated data)" in done.stdout
        and "resnet34" in done.stdout
    )


def test_check_and_trace_name_files_and_rows(edge):
    path = edge / "exports/mrw/mrw.csv"
    path.write_text(path.read_text().replace("004100042,OD", "004100042,XX"))
    (edge / "exports/diagnosis").mkdir()
    output = cli("check", edge)
    assert "mrw/mrw.csv, row 3: eye is not" in output and "exports/diagnosis: not in a feed" in output
    build(edge)
    assert re.search(
        r"2020-06-16 OD sap/sap.csv, row 11: out: Too many fixation losses.*\n.*2020-09-23 .* in pair",
        cli("trace", edge, "004100008"),
    )
    assert "mrw/mrw.csv, row 3: set aside" in cli("trace", edge, "004100042")
    assert "No record" in cli("trace", edge, "nobody", ok=False)


def leaks(site, marks):
    files = [
        path
        for path in site.rglob("*")
        if path.is_file() and path.relative_to(site).parts[0] not in ("exports", "private")
    ]
    assert len(files) > 30
    return [
        (path, mark)
        for path in files
        for content in [everything_in(path)]
        for mark in marks
        if mark.encode() in content
    ]


def test_no_identifier_leaves_exports_and_private_even_when_steps_fail(registry, monkeypatch):
    ids, born, site = [f"ZQMRN{n}" for n in range(25)], "1947-11-23", registry.site
    marks = ["ZQMRN", "ZQNAME", "ZQFILE", born, "19471123", "date(1947, 11, 23)"]
    registry.write("patients/ZQFILE.csv", [{"patient_id": name, "name": "ZQNAME", "birth_date": born} for name in ids])
    registry.write("diagnoses", [{"patient_id": name, "code": "ZQNAME" if name == ids[0] else "H40.9"} for name in ids])
    registry.write("rnfl/ZQFILE.csv", [scan_row(name) for name in ids] + [scan_row(ids[1], date="ZQNAME")])
    registry.write(
        "sap/ZQFILE.csv", [field_row(name, strategy="SITA ZQNAME") for name in ids] + [field_row(ids[1], md="ZQNAME")]
    )
    registry.write("mrw", [rim_row(name) for name in ids])
    formats.save_dicom(
        formats.opv(full_field(ids[2], "OS"), PatientName="ZQNAME", PatientBirthDate="19471123"),
        registry.path("sap/ZQFILE.dcm"),
    )
    registry.path("sap/ZQFILE.xml").write_text("<ZQNAME>")
    for name in ids:
        picture(name).save(registry.path(f"photos/ZQFILE-{name}.png"))
    registry.write(
        "photos",
        [{"patient_id": n, "eye": "OD", "date": "2020-06-15", "file": f"ZQFILE-{n}.png"} for n in [*ids, "ZQMRN99"]],
    )
    registry.private("excluded", [{"patient_id": ids[3], "reason": "ZQNAME asked"}])
    registry.settings(
        '[exports]\nmax_rejected_fraction = 0.1\n[field]\nmodels = ["linear"]\nmax_epochs = 1\n[photo]\nmodels = []'
    )
    assert not any(mark in cli("run", site) for mark in marks[:1])
    assert not [
        path
        for path in site.rglob("*")
        if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
        and not re.search("exports|excluded.csv|toml", str(path.relative_to(site)))
    ]

    registry.write("mrw/ZQFILE.csv", [rim_row(ids[0], date="01/02/2020")])
    assert not run_job(begin(site).site, "cohort")

    def crash(*arguments, **keywords):
        raise ValueError(f"cannot convert {ids[0]},ZQNAME,{born}")

    monkeypatch.setattr(records, "parse", crash)
    assert not run_job(begin(site).site, "cohort")
    assert "ZQNAME" in next((site / "private/logs").iterdir()).read_text()
    assert not leaks(site, marks)


def test_telemetry_is_off_wherever_dagster_is_started(tmp_path):
    assert "Rename" in cli("init", tmp_path / "site [2]", ok=False)
    for path in (ROOT / "dagster.yaml", ROOT / "pipelines/dagster.yaml"):
        assert "telemetry:\n  enabled: false\nnux:\n  enabled: false" in path.read_text()


def test_a_run_connects_to_nothing(edge):
    code = (
        "import sys, os\n"
        "sys.addaudithook(lambda event, _: event in ('socket.connect', 'socket.getaddrinfo') and os._exit(9))\n"
        "from arcuate.pipelines.cli import main; main()"
    )
    done = subprocess.run([sys.executable, "-c", code, "run", edge, "--only", "cohort"], capture_output=True, text=True)
    assert done.returncode == 0 and "22 field pairs and 21 photo pairs" in done.stdout


def test_trace_shows_the_value_that_failed_and_the_limit(edge):
    build(edge)
    expected = {
        "004100010": "(fixation_losses): 33.33%, and the limit is at most 33%",
        "004100012": "(false_positives): 15%, and the limit is under 15%",
        "004100022": "quality 14.9, and the limit is at least 15",
        "004100024": "5.08% of its points, and the limit is 5%",
        "004100026": "17 years, and the limit is at least 18",
        "004100003": "181 days away, and the limit is 180 days",
    }
    snapshot = begin(edge)
    lines = {name: "\n".join(trace(snapshot, f"0041000{name:02}")) for name in range(1, 68)}
    assert all(words in lines[int(name[-2:])] for name, words in expected.items())


def test_the_summary_names_the_rule_that_takes_most_of_a_feed(registry):
    registry.paired("abc")
    registry.write(
        "patients", [{"patient_id": n, "birth_date": born} for n, born in zip("abc", ("1950", "1950", ""), strict=True)]
    )
    registry.write("rnfl", [scan_row(name, quality=12) for name in "abc"])
    output = cli("run", registry.site, "--only", "cohort")
    assert "loses 2 of 3 rnfl records to one rule: Low or unknown quality" in output and "no age" not in output


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("mrw", [rim_row(f"p{n}", mrw_global=0.25) for n in range(30)]),
        ("diagnoses", [{"patient_id": "1", "code": "H46.9"}]),
        ("rnfl", [scan_row("001")]),
        ("../private/labels.csv", [{"patient_id": "001", "eye": "OD", "diagnosis": "unwell"}]),
    ],
)
def test_check_passes_no_site_that_a_run_would_stop(registry, name, rows):
    registry.paired(["001", "002"])
    build(registry.site)
    assert check(begin(registry.site).site, accept_shrink=False)
    registry.write(name, rows)
    assert not check(begin(registry.site).site, accept_shrink=False)
    with pytest.raises(ArcuateError):
        build(registry.site)
    assert len(list((registry.site / "reports/history").iterdir())) == 1
