"""The proof that nothing vanished between the disk and the raw table."""

import pyarrow as pa

from arcuate.assets.core.listing import ExportFile
from arcuate.assets.core.store import Check
from arcuate.assets.ingest.parsing.batch import FileAccount

SHOWN = 5


def conserved(files: list[ExportFile], accounts: dict[str, FileAccount], raw: pa.Table) -> Check:
    """Every file on disk has an account, and each account's rows are in the table, withdrawn or passed over."""
    in_table = {item["values"]: item["counts"] for item in raw["file"].value_counts().to_pylist()}
    on_disk = {file.name for file in files}
    faults = [f"{name}: it was never read." for name in sorted(on_disk - accounts.keys())]
    faults += [f"{name}: it is not on disk." for name in sorted((accounts.keys() | in_table.keys()) - on_disk - {None})]
    faults += [
        f"{name}: it should give {account.expected_records:,} records, and the table has {in_table.get(name, 0):,}."
        for name, account in accounts.items()
        if account.expected_records != in_table.get(name, 0)
    ]
    withdrawn = sum(account.withdrawn for account in accounts.values())
    if withdrawn != in_table.get(None, 0):  # their records have no file
        faults.append(f"{withdrawn:,} records were withdrawn, and the table counts {in_table.get(None, 0):,}.")
    if faults:
        message = (
            f"The records do not add up to what is on disk, in {len(faults):,} files. Delete private/cache and run "
            "again. If that does not mend it, look for a quote that is not closed, or export the file again."
        )
        return Check("conserved", passed=False, message=message, detail="\n".join(faults[:SHOWN]))
    kept = raw["set_aside"].null_count
    passed_over = sum(account.rows_passed_over for account in accounts.values())
    message = (
        f"{len(files):,} files add up: {kept:,} records are kept, {len(raw) - kept:,} are set aside, "
        f"and {passed_over:,} titles, headers and blank rows are passed over."
    )
    return Check("conserved", passed=True, message=message)
