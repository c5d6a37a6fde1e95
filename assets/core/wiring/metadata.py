"""What Dagster's UI shows of a table: its columns, their lineage, its counts, and links to its code."""

import inspect
import json
import warnings
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import dagster as dg

from arcuate.assets.core.schema import TableSpec
from arcuate.assets.core.store import Table

PREVIEW_ROWS = 100
QUERIES_KEY = "queries"


def _columns(spec: TableSpec) -> dg.TableSchema:
    return dg.TableSchema([dg.TableColumn(column.name, str(column.type), column.about) for column in spec.schema])


@cache
def _lineage() -> dict[str, dict[str, list[str]]]:
    """By table and column, the `table.column` names that it comes from. It is derived from the SQL, ahead of time."""
    return json.loads(files("arcuate.sql").joinpath("lineage.json").read_bytes())


def _column_lineage(spec: TableSpec) -> dict[str, Any]:
    if spec.name not in _lineage():
        return {}
    parents = {
        column: [dg.TableColumnDep(dg.AssetKey(name.split(".")[0]), name.split(".")[1]) for name in names]
        for column, names in _lineage()[spec.name].items()
    }
    return {"dagster/column_lineage": dg.TableColumnLineage(parents)}


def of_definition(spec: TableSpec) -> dict[str, Any]:
    return {"dagster/column_schema": _columns(spec)} | ({QUERIES_KEY: list(spec.queries)} if spec.queries else {})


def with_code_references(asset: dg.AssetsDefinition) -> dg.AssetsDefinition:
    """The asset, with links to its function and to its SQL."""
    code = inspect.unwrap(asset.op.compute_fn.decorated_fn).__code__  # type: ignore[union-attr]

    def link(spec: dg.AssetSpec) -> dg.AssetSpec:
        places = [dg.LocalFileCodeReference(file_path=code.co_filename, line_number=code.co_firstlineno, label="asset")]
        for name in spec.metadata.get(QUERIES_KEY, ()):
            path = Path(str(files("arcuate.sql"))) / f"{name}.sql"
            places.append(dg.LocalFileCodeReference(file_path=str(path), line_number=1, label=path.name))
        references = dg.CodeReferencesMetadataValue(code_references=list(places))
        return spec.merge_attributes(metadata={"dagster/code_references": references})

    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        return asset.map_asset_specs(link)


def shown(value: Any) -> Any:
    """A fact or a setting as a metadata value."""
    if isinstance(value, str) and value.startswith("data:image/png"):
        return dg.MetadataValue.md(f"![figure]({value})")
    return dg.MetadataValue.json(value) if isinstance(value, dict | list) else value


def of_materialization(table: Table, spec: TableSpec, is_simulated: bool) -> dict[str, Any]:
    metadata = {"dagster/row_count": table.rows} | _column_lineage(spec)
    metadata |= {name: shown(value) for name, value in table.facts.items() if value not in ("", {}, None)}
    if is_simulated:
        metadata["data"] = "simulated"
    if table.notes:
        metadata["notes"] = " ".join(table.notes)
    if spec.is_summary and table.rows:
        metadata["table"] = _preview(table, spec)
    return metadata


def _preview(table: Table, spec: TableSpec) -> dg.TableMetadataValue:
    rows = table.read().to_pylist()
    if len(rows) > PREVIEW_ROWS:
        rows = [row for row in rows if row.get("subgroup", "all") == "all"][-PREVIEW_ROWS:]
    rounded = [
        {name: round(value, 4) if isinstance(value, float) else value for name, value in row.items()} for row in rows
    ]
    return dg.MetadataValue.table([dg.TableRecord(row) for row in rounded], _columns(spec))
