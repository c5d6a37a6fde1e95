"""What the report says, and the files that come with it."""

import html
import os
import re
import xml.etree.ElementTree as ET

import numpy as np
import pypdf
import pytest

from tests.registry.support import LINEAR
from tests.studies.support import joined, row_of
from tests.support import build, cli, configure, published, read_csv, small_site


def text_of(site, name="index.html"):
    page = re.sub(r"<style>.*?</style>", "", (site / "reports" / name).read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"</?(strong|a)\b[^>]*>", "", page).replace("<", " <")).split())


def words_on_figures(site):
    found = ["".join(ET.parse(path).getroot().itertext()) for path in site.glob("reports/figures/*.svg")]
    found += [pypdf.PdfReader(path).pages[0].extract_text() for path in site.glob("reports/figures/*.pdf")]
    assert found
    return found


def test_each_study_opens_in_plain_words_that_follow_from_its_tables(trained_once):
    text = text_of(trained_once)
    assert "estimates the rim width of the optic nerve head" in text and "estimates an eye's 24-2 visual field" in text
    assert "Tuned: Arcuate's own" in text and ">Less <" not in text and ">Compared with <" in text
    for study, target, unit in (("field", "pointwise", "dB"), ("photo", "global", "µm")):
        own = [
            row for row in published(trained_once, f"{study}_metrics") if row["is_champion"] and row["target"] == target
        ]
        maes = {row["subgroup"]: row["value"] for row in own if row["metric"] == "mae" and row["value"] is not None}
        assert f"is off by {maes['all']:.2f} {unit}" in text
        stages = {name[6:]: mae for name, mae in maes.items() if name.startswith("stage=")}
        opening = text.partition(f'<h2 id="{study}">')[2].partition("Cohort flow")[0]
        if said := re.search(r"does worst in (\w+) disease, where it is off by ([\d.]+)", opening):
            assert said[1] == max(stages, key=stages.get) and said[2] == f"{stages[said[1]]:.1f}"
            assert stages[said[1]] >= maes["all"] and "advanced" in stages
        else:
            assert "advanced" not in stages and re.search("where it does worst|that it rates as", opening)
    assert text.count("retest floor") == 2


def test_a_comparison_whose_interval_holds_zero_is_no_clear_difference(trained_once):
    rows = re.findall(
        r"<small>(\S+) to (\S+)</small>(?:(?!</tr>).)*Verdict.*?<span>(.*?)<",
        (trained_once / "reports/index.html").read_text(),
    )
    assert len(rows) > 5
    for low, high, verdict in rows:
        if 0 not in (float(low), float(high)):
            expected = (
                "the champion is better"
                if float(high) < 0
                else "the champion is worse"
                if float(low) > 0
                else "no clear difference"
            )
            assert verdict == expected


def test_methods_describe_the_models_that_were_trained_and_the_rules_that_made_them(tmp_path):
    site = small_site(tmp_path, 110, 0, field=LINEAR)
    build(site, "field")
    methods = text_of(site).partition('<h2 id="methods">')[2]
    assert "Linear: " in methods and not re.search("ensemble|RetiNerveNet|Tuned|photograph|out of date", methods)
    fingerprint = published(site, "field_metrics")[0]["cohort_fingerprint"]
    assert f"from cohort {fingerprint}" in methods

    configure(site, field=f"{LINEAR}window_days = 30", more="[cohort]\nmin_quality_db = 21")
    build(site)
    text = text_of(site)
    then, _, now = text.partition('<h2 id="methods">')[2].partition("The present cohort")
    assert "at least 15 " in then and "within 180 days" in then and "at least 21 " in now and "within 30 days" in now
    assert "earlier settings of cohort.min_quality_db, field.window_days" in text
    assert text.count("out of date") > 5 and "has changed" in text_of(site, "tables/manuscript.html")
    assert f"from cohort {fingerprint}" in then
    for path in ("tables/field_table_2.csv", "figures/field_md_intervals.csv"):
        assert {(row["cohort_fingerprint"], row["out_of_date"]) for row in read_csv(site / "reports" / path)} == {
            (fingerprint, "True")
        }
    assert fingerprint in (site / "reports/figures/OUT_OF_DATE.txt").read_text()
    assert all("OUT OF DATE" in words for words in words_on_figures(site))
    build(site, "field")
    assert not list(site.glob("reports/*/OUT_OF_DATE.txt"))
    assert not any("OUT OF DATE" in words for words in words_on_figures(site))
    assert "out of date" not in text_of(site) and "at least 15 " not in text_of(site)


def test_a_cohort_run_marks_the_figures_without_loading_matplotlib(trained):
    configure(trained, more="[cohort]\nmin_quality_db = 21")
    imports = cli("run", trained, "--only", "cohort", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "| dagster" in re.sub(" +", " ", imports) and "matplotlib.figure" not in imports
    assert all("OUT OF DATE" in words for words in words_on_figures(trained))


def test_each_figure_comes_as_svg_and_pdf_with_its_numbers(trained_once):
    page = (trained_once / "reports/index.html").read_text()
    links = re.findall(r'href="(figures/[^"]+)"', page)
    assert len(links) == 3 * page.count("<figure>") >= 15
    for folder in (trained_once / "reports", *trained_once.glob("reports/history/*")):
        for path in (folder / link for link in links):
            if path.suffix == ".svg":
                words = "".join(ET.parse(path).getroot().itertext())
                assert "Simulated data" in words and re.search(r"Arcuate: (cohort|version) \w{16}", words)
            else:
                assert read_csv(path) if path.suffix == ".csv" else path.read_bytes().startswith(b"%PDF")
    rows = joined(trained_once, "field_predictions", "field", "linear")
    drawn = read_csv(trained_once / "reports/figures/field_pointwise_error_linear.csv")
    errors = np.abs(np.stack(rows.td_db_predicted) - np.stack(rows.td_db)).mean(0)
    assert [float(row["mae_db"]) for row in drawn] == pytest.approx(errors, rel=1e-4)


@pytest.mark.parametrize("name", ["md_distribution", "md_intervals"])
def test_no_bar_of_a_histogram_is_small_or_left_out(trained_once, name):
    bars = read_csv(trained_once / f"reports/figures/field_{name}.csv")
    assert len(bars) > 1 and [bar["md_over_db"] for bar in bars[:-1]] == [bar["md_up_to_db"] for bar in bars[1:]]
    train = [row for row in published(trained_once, "field_pairs") if row["split"] == "train"]
    for bar in bars:
        inside = [row for row in train if float(bar["md_over_db"]) < row["md_db"] <= float(bar["md_up_to_db"])]
        assert len({row["patient_key"] for row in inside}) >= 11
        assert int(bar["about_pairs"]) == 10 * round(len(inside) / 10)


def test_the_manuscripts_tables_hold_a_value_and_its_interval_in_one_cell(trained_once):
    row = row_of(trained_once, "field_table_2", model="linear")
    cell = "<td>{overall:.2f} ({overall_se:.2f}) [{overall_low:.2f} to {overall_high:.2f}]</td>".format(**row)
    page = (trained_once / "reports/tables/manuscript.html").read_text()
    assert cell in page and page.count("<strong>Table ") == 8 and "(simulated data)" in page
