"""The report's cohort flow: the attrition table in a few boxes."""

from dataclasses import dataclass

from arcuate.assets.cohort.reasons import SHARED_REASONS, label_of
from arcuate.assets.core.schema import Row
from arcuate.assets.core.study import Study
from arcuate.assets.ingest.parsing.schemas import EHR_FEEDS
from arcuate.assets.publish.html_tables import count_text

_FEED_WORDS = {"sap": "Visual fields", "rnfl": "RNFL scans", "mrw": "Rim-width scans", "photos": "Photographs"}


@dataclass
class Box:
    """What some rules removed, and what they left."""

    title: str
    removed: list[str]
    left: str


@dataclass
class FeedFlow:
    feed: str
    read: str
    boxes: list[Box]


def _box(study: Study, title: str, steps: list[Row]) -> Box:
    left = {"records": steps[-1]["records_out"], "eyes": steps[-1]["eyes"], "patients": steps[-1]["patients"]}
    return Box(
        title=title,
        removed=[
            f"{label_of(step['reason'], study)}: {count_text(step['removed'])}"
            for step in steps
            if step["removed"] != 0
        ],
        left=" · ".join(f"{count:,} {unit}" for unit, count in left.items() if count is not None) or count_text(None),
    )


def feed_flows(study: Study, attrition: list[Row]) -> list[FeedFlow]:
    """From one study's rows of the attrition table, as `disclosure` left them."""
    flows = []
    for feed in dict.fromkeys(row["feed"] for row in attrition):
        steps = [row for row in attrition if row["feed"] == feed]
        groups = {
            "Not set aside" if feed in EHR_FEEDS else "Eligible": [
                step for step in steps if step["reason"] in SHARED_REASONS
            ],
            "Usable": [step for step in steps if step["reason"] not in (*SHARED_REASONS, "unpaired")],
            "Paired" if study.pairs_two_feeds else "Used": [step for step in steps if step["reason"] == "unpaired"],
        }
        if (read := steps[0]["records_in"]) != 0:
            boxes = [_box(study, title, own) for title, own in groups.items() if own]
            flows.append(FeedFlow(_FEED_WORDS.get(feed) or feed.capitalize(), count_text(read), boxes))
    return flows
