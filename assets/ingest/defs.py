"""The seven raw tables."""

from functools import partial

from arcuate.assets.core.site import FEEDS
from arcuate.assets.core.step import Spec, Step
from arcuate.assets.ingest import raw
from arcuate.assets.ingest.checks.plausible import since_last_publication
from arcuate.assets.ingest.feed import Feed
from arcuate.assets.ingest.parsing.schemas import RAW, TEST_FEEDS

HOLDS = {
    "patients": "Birth dates and demographics",
    "diagnoses": "Diagnosis codes, one a row",
    "procedures": "Procedure codes, one a row",
    "sap": "Visual fields",
    "rnfl": "RNFL circle scans",
    "mrw": "BMO-MRW scans of the optic nerve head",
    "photos": "Disc photographs",
}
_CHECKS = {
    "readable": True,
    "conserved": True,
    "expectations": True,
    "not_shrunk": True,
    "words_known": False,
    "steady_count": False,
    "fresh": False,
}


def _raw_step(name: str) -> Step:
    about = f"{HOLDS[name]}: typed and pseudonymised. An unreadable record stays, with its file, row and reason."
    spec = Spec(about, RAW[name], _CHECKS | ({"eye_balance": False} if name in TEST_FEEDS else {}))
    return Step(
        f"raw_{name}",
        group="ingest",
        stage="ingest",
        build=partial(raw.raw_table, name=name),
        inputs=(),
        outputs={f"raw_{name}": spec},
        sources=(f"exports/{name}", "settings/ingest"),
        reads=lambda run: Feed.of(run, name).version(),
        watch=since_last_publication,
    )


STEPS = [_raw_step(name) for name in FEEDS]
