"""A step: a plain function from tables to tables, run only when what it depends on has changed."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from arcuate.assets.core import store
from arcuate.assets.core.errors import make_safe
from arcuate.assets.core.files import code_fingerprint, fingerprint
from arcuate.assets.core.run import CODE, Run
from arcuate.assets.core.schema import Schema, from_rows
from arcuate.assets.core.store import Check, Output, Table


@dataclass(frozen=True)
class Spec:
    """One table that a step makes. `checks` says of each check's name whether it blocks."""

    about: str
    schema: Schema
    checks: Mapping[str, bool] = field(default_factory=dict)
    is_summary: bool = False  # it holds no patient's row, so people may see it in Dagster's UI and as CSV


@dataclass(frozen=True)
class Step:
    name: str
    group: str
    stage: str  # whose code it runs
    build: Callable[..., Output | dict[str, Output]]  # takes the run, then the inputs
    inputs: tuple[str, ...]
    outputs: Mapping[str, Spec]
    sources: tuple[str, ...] = ()  # the exports and settings that it stands on in the lineage
    reads: Callable[[Run], Any] = lambda run: None  # all that the result depends on besides inputs and code
    watch: Callable[[Run, Table], list[Check]] | None = None  # checks that change while the table does not
    settle: Callable[[Run], None] | None = None  # runs last, whether the tables were built or reused
    after: tuple[str, ...] = ()  # tables that come first when selected, and are not required

    @property
    def code_version(self) -> str:
        return code_fingerprint(*CODE[self.stage])


def step(
    group: str, schema: Schema, checks: Mapping[str, bool] | None = None, is_summary: bool = False, **options: Any
) -> Callable[[Callable[..., Output]], Step]:
    """Declare a one-table step. The function names the table, its parameters name the inputs."""

    def declare(build: Callable[..., Output]) -> Step:
        inputs = tuple(inspect.signature(build).parameters)[1:]
        spec = Spec(inspect.getdoc(build) or "", schema, checks or {}, is_summary)
        stage = build.__module__.split(".")[2]
        return Step(build.__name__, group, stage, build, inputs, {build.__name__: spec}, **options)

    return declare


def materialize(run: Run, step: Step) -> list[Table]:
    """Build or reuse a step's tables. This is the error boundary: what leaves it is safe to log."""
    try:
        return _materialize(run, step)
    except Exception as error:
        safe = make_safe(error, run.site.logs, f"building {step.name}")
    raise safe  # outside the handler, so that the original is not attached as its context


def _materialize(run: Run, step: Step) -> list[Table]:
    inputs = [store.require(run.site, name) for name in step.inputs]
    for table in store.ancestry(run.site, inputs).values():
        table.require_sound()
    versions = {table.name: table.version for table in inputs}

    def current_recipe() -> str:
        return fingerprint(step.name, step.code_version, versions, step.reads(run))

    recipe = current_recipe()
    stored = [store.load(run.site, name) for name in step.outputs]
    tables = [table for table in stored if table and table.recipe == recipe]
    if len(tables) < len(stored):
        built = step.build(run, *inputs)
        recipe = current_recipe()  # again, as training and promotion change what they read
        outputs = built if isinstance(built, dict) else {step.name: built}
        tables = [_write(run, name, spec, outputs[name], recipe, versions) for name, spec in step.outputs.items()]
    if step.watch:
        live = step.watch(run, tables[0])
        names = {check.name for check in live}
        tables[0] = replace(tables[0], checks=[c for c in tables[0].checks if c.name not in names] + live)
    for table, before in zip(tables, stored, strict=True):
        if step.stage in ("ingest", "cohort") and (before is None or before.version != table.version):
            run.forget_published()
        if table != before:
            store.commit(table)
    run.done.add(step.name)
    if step.settle:
        step.settle(run)
    return tables


def _write(run: Run, name: str, spec: Spec, output: Output, recipe: str, inputs: dict[str, str]) -> Table:
    data = from_rows(output.data, spec.schema) if isinstance(output.data, list) else output.data
    path, rows = store.write(run.site, name, spec.schema, data)
    version = output.version or recipe
    return Table(name, path, version, recipe, rows, inputs, output.checks, output.facts, output.notes)
