"""The docs against the code. Run as a module, this rewrites docs/tables.md from the schemas."""

import re

from arcuate.assets.publish.defs import STEPS
from arcuate.assets.publish.gathering import MERGED

from arcuate.assets.publish.publication import COHORT_TABLES
from tests.support import ROOT, sql

INTRODUCTION = """# Published tables

Each is in `registry.duckdb` and at `warehouse/tables/NAME.parquet`. Those without patients' rows are also in
`reports/tables/NAME.csv`. A study that has not been trained has empty tables.

```sql
SELECT model, value, ci_low, ci_high FROM field_metrics
WHERE target = 'pointwise' AND subgroup = 'all' AND metric = 'mae';
```

In the papers' tables, a column `x` may come with `x_low` and `x_high`, its 95% patient-clustered interval; `x_se`,
its standard error with points taken as independent; or `x_sd`, its standard deviation.
"""


def published_specs():
    specs = {name: spec for step in STEPS for name, spec in step.outputs.items()}
    later = [name for step in STEPS if step.group in ("field", "photo", "publish") for name in step.outputs]
    names = [*COHORT_TABLES, *(name for name in later if not name.endswith((*MERGED, "figures", "publication")))]
    return {name: specs[name] for name in names} | {name: specs[f"field_{name}"] for name in MERGED}


def tables_page():
    parts, described = [INTRODUCTION], {}
    for name, spec in published_specs().items():
        names = [column.name for column in spec.schema]
        own = [
            c
            for c in spec.schema
            if not (re.search("_(low|high|se|sd)$", c.name) and c.name.rpartition("_")[0] in names)
        ]
        rows = "\n".join(
            ["| Column | Holds |", "|---|---|", *(f"| `{column.name}` | {column.about} |" for column in own)]
        )
        first = described.setdefault(spec.schema, name)
        parts.append(
            f"## `{name}`\n\n{spec.about}\n\n{rows if first == name else f'Its columns are those of `{first}`.'}\n"
        )
    return "\n".join(parts)


def test_the_page_of_tables_is_current_and_complete(trained_once):
    assert (ROOT / "docs/tables.md").read_text() == tables_page()
    assert set(published_specs()) == {name for (name,) in sql(trained_once, "SHOW TABLES")}


def test_every_link_leads_to_a_file():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [page.parent / target for page in pages for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert len(links) > 10 and not [link for link in links if not link.exists()]


if __name__ == "__main__":
    (ROOT / "docs/tables.md").write_text(tables_page())
