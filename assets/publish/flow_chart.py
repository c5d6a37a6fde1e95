"""The report's cohort flow: the attrition table in a few boxes, with small counts hidden."""

from dataclasses import dataclass

from arcuate.assets.cohort.reasons import SHARED_REASONS, label_of
from arcuate.assets.core.schema import Row
from arcuate.assets.publish.html_tables import count_text

_FEED_WORDS = {"sap": "Visual fields", "rnfl": "RNFL scans", "mrw": "Rim-width scans", "photos": "Photographs"}


@dataclass
class Box:
    """What some rules removed, and what they left. Counts between the rules would give the small groups away."""

    title: str
    removed: list[str]
    left: str


@dataclass
class FeedFlow:
    feed: str
    read: str
    boxes: list[Box]


def _box(title: str, steps: list[Row], least: int) -> Box:
    removed, last = {step["reason"]: step["records_in"] - step["records_out"] for step in steps}, steps[-1]
    left = f"{last['records_out']:,} records · {last['eyes']:,} eyes · {last['patients']:,} patients"
    return Box(
        title=title,
        removed=[f"{label_of(reason)}: {count_text(count, least)}" for reason, count in removed.items() if count],
        left=f"under {least} patients" if 0 < last["patients"] < least else left,
    )


def feed_flows(attrition: list[Row], least: int) -> list[FeedFlow]:
    """From one study's rows of the attrition table."""
    flows = []
    for feed in dict.fromkeys(row["feed"] for row in attrition):
        steps = [row for row in attrition if row["feed"] == feed]
        groups = {
            "Eligible": [step for step in steps if step["reason"] in SHARED_REASONS],
            "Usable": [step for step in steps if step["reason"] not in (*SHARED_REASONS, "unpaired")],
            "Paired": [step for step in steps if step["reason"] == "unpaired"],
        }
        if read := steps[0]["records_in"]:
            boxes = [_box(title, own, least) for title, own in groups.items() if own]
            flows.append(FeedFlow(_FEED_WORDS[feed], count_text(read, least), boxes))
    return flows
