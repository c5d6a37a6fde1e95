"""The one IO manager. It commits the tables that assets write, and hands them to the assets below."""

from typing import Any, get_args

import dagster as dg
import pyarrow as pa

from arcuate.assets.core import store
from arcuate.assets.core.errors import make_safe
from arcuate.assets.core.reuse import require_usable
from arcuate.assets.core.snapshot import SiteSnapshot
from arcuate.assets.core.store import Table
from arcuate.assets.core.wiring.resource import explain_failure

IO_MANAGER_KEY = "arcuate_io"  # not Dagster's default key, which belongs to the project that loads Arcuate


class TableIOManager(dg.IOManager):
    """An input annotated `pa.Table` is an Arrow table, and `Table` a lazy handle. Any other is a pandas DataFrame."""

    def __init__(self, snapshot: SiteSnapshot, instance: dg.DagsterInstance | None) -> None:
        self._snapshot, self._instance = snapshot, instance

    def handle_output(self, context: dg.OutputContext, obj: Table) -> None:
        if obj is not store.load(self._snapshot.site, obj.name):  # or it was reused
            self._safely(lambda: store.commit(obj), f"storing {obj.name}")

    def load_input(self, context: dg.InputContext) -> Any:
        name, wanted = context.asset_key.path[-1], context.dagster_type.typing_type

        def load() -> Any:
            table = require_usable(self._snapshot, name)
            if wanted is Table:
                return table
            return table.read() if pa.Table in (wanted, *get_args(wanted)) else table.read().to_pandas()

        return self._safely(load, f"loading {name}")

    def _safely(self, work: Any, doing: str) -> Any:
        try:
            return work()
        except Exception as error:
            problem = make_safe(error, self._snapshot.site.logs, doing)
        raise explain_failure(problem, self._instance, self._snapshot.run_id)


@dg.io_manager(required_resource_keys={"site"}, description="Arcuate's tables, as Parquet under the site's private/.")
def table_io_manager(context: dg.InitResourceContext) -> TableIOManager:
    return TableIOManager(context.resources.site.snapshot, context.instance)
