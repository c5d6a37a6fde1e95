"""Dropping the records of withdrawn patients. All that is kept of them is a count."""

from collections import Counter, defaultdict
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from arcuate.assets.core.schema import TEXT
from arcuate.assets.ingest.identity.resolver import IdentityResolver
from arcuate.assets.ingest.parsing.files import ParsedFiles
from arcuate.assets.ingest.parsing.schemas import TEST_FEEDS


def without_withdrawn(parsed: ParsedFiles, feed: str, resolver: IdentityResolver) -> ParsedFiles:
    """The other records, with each file's account brought up to date."""
    if not resolver.withdrawn_ids:
        return parsed
    records = parsed.records
    is_dropped = resolver.is_withdrawn(records["patient_id"])
    marks = defaultdict(set)
    for found in records.filter(is_dropped).group_by(["file", "patient_id"]).aggregate([]).to_pylist():
        marks[found["file"]].add(resolver.withdrawal_mark(found["patient_id"]))
    if feed in TEST_FEEDS:  # a damaged file shows whose it is only by its name, which must leave the caches too
        has_no_id = records["patient_id"].is_null()
        names = pc.unique(records["file"].filter(has_no_id)).to_pylist()
        theirs = [name for name in names if resolver.is_named_for_withdrawn(name)]
        is_dropped = pc.or_(is_dropped, pc.and_(has_no_id, pc.is_in(records["file"], pa.array(theirs, TEXT))))
    accounts = dict(parsed.accounts)
    for name, count in Counter(records["file"].filter(is_dropped).to_pylist()).items():
        before = accounts[name]
        accounts[name] = replace(
            before,
            withdrawn=before.withdrawn + count,
            withdrawal_marks=sorted({*before.withdrawal_marks, *marks[name]}),
        )
    return ParsedFiles(records.filter(pc.invert(is_dropped)), accounts)
