"""Which of a table's columns is which: the plain layout, the vendors' names for it, and the user's mapping."""

import re
from collections import defaultdict
from dataclasses import dataclass

from assets.core.errors import ArcuateError
from assets.core.settings import unknown_name
from assets.ingest.batch import NeedsSetting, Options, Unreadable
from assets.ingest.cells import squashed
from ml import circle, grid

# Each plain name, then its other spellings in order of preference, all compared as `squashed` gives them.
_PATIENT = {"patient_id": "patid mrn patmrn"}
_PERSON = {"birth_date": "dob dateofbirth birthdatetime"}
_TEST = {
    **_PATIENT,
    **_PERSON,
    "eye": "laterality",
    "date": "examdate testdate visitdate studydate",
    "time": "examtime testtime",
    "age": "ageyears",
}
_CODED = {**_PATIENT, "eye": "laterality", "person_id": ""}
NAMES: dict[str, dict[str, str]] = {
    "patients": {
        **_PATIENT,
        **_PERSON,
        "sex": "gender genderconceptid",
        "race": "raceconceptid",
        "ethnicity": "ethnicityconceptid",
        **dict.fromkeys(("person_id", "person_source_value", "year_of_birth", "month_of_birth", "day_of_birth"), ""),
        **dict.fromkeys(("gender_source_value", "race_source_value", "ethnicity_source_value"), ""),
    },
    "diagnoses": {**_CODED, "code": "conditionsourcevalue icdcode diagnosiscode"},
    "procedures": {**_CODED, "code": "proceduresourcevalue cptcode procedurecode"},
    "sap": {
        **_TEST,
        "pattern": "testpattern",
        "strategy": "teststrategy",
        "stimulus": "stimulussize",
        "fixation_losses": "fl fixationloss",
        "fixation_errors": "",
        "fixation_trials": "",
        "false_positives": "fpr fp falsepos",
        "md": "mddb",
        "psd": "psddb",
        "psd_p": "",
        "ght": "",
    },
    "rnfl": {
        **_TEST,
        "quality": "imagequality meanquality qualitydb",
        "diameter_mm": "diameter",
        "scan_type": "",
        "rnfl_global": "rnflmeang rnflg",
        **{f"rnfl_{name}": f"rnflmean{name}" for name in (*circle.SECTORS, "s", "i")},
    },
    "mrw": {
        **_TEST,
        "quality": "meanquality imagequality qualitydb",
        **{f"mrw_{name}": "" for name in ("global", *circle.SECTORS)},
        "mrw_t": "mrwtmp",
        "mrw_n": "mrwnas",
    },
    "photos": {**_TEST, "file": "filename", "stereo": "", "image_type": "type modality"},
    "withdrawn": _PATIENT,
    "crosswalk": {**_PATIENT, "same_as": ""},
    "excluded": {**_PATIENT, "reason": "", "feed": "", "eye": "", "date": ""},
    "labels": {**_PATIENT, "eye": "", "diagnosis": ""},
    "codes": dict.fromkeys(("feed", "group", "prefix", "unless"), ""),
}
POINTS = {"sap": ("td", "sens"), "rnfl": ("rnfl",)}

# Each need is met by any one of its sets of columns.
_WHO = ("patient_id", "person_id")
_WHEN = (("patient_id",), ("eye",), ("date",))
_NEEDS: dict[str, tuple[tuple[str, ...], ...]] = {
    "patients": (_WHO, ("birth_date", "year_of_birth")),
    "diagnoses": (_WHO, ("code",)),
    "procedures": (_WHO, ("code",)),
    "sap": (*_WHEN, ("fixation_losses", "fixation_errors fixation_trials"), ("false_positives",), ("td", "sens")),
    "rnfl": (
        *_WHEN,
        ("quality",),
        ("rnfl", *(" ".join(f"rnfl_{n}" for n in names) for names in (circle.SECTORS, circle.QUADRANTS))),
    ),
    "mrw": (*_WHEN, ("quality",), *((f"mrw_{name}",) for name in ("global", *circle.SECTORS))),
    "photos": (*_WHEN, ("file",)),
    "withdrawn": (("patient_id",),),
    "crosswalk": (("patient_id",), ("same_as",)),
    "excluded": (("patient_id",), ("reason",)),
    "labels": (("patient_id",), ("eye",), ("diagnosis",)),
    "codes": (("feed",), ("group",), ("prefix",)),
}
_POINT_NAMES = {"td": "td_1..td_54", "sens": "sens_1..sens_54", "rnfl": "rnfl_1..rnfl_768"}
MIN_PROFILE_POINTS = 256


class LacksColumns(Unreadable):
    pass


@dataclass
class Layout:
    cells: dict[str, int]  # plain name to place in the header
    points: dict[str, dict[int, int]]  # plain name to {point number: place}
    is_mapped: bool
    is_visualfields: bool


def _spellings(feed: str) -> dict[str, list[str]]:
    return {name: [squashed(name), *others.split()] for name, others in NAMES[feed].items()}


def header_score(row: list[str], options: Options) -> int:
    known = {spelling for spellings in _spellings(options.feed).values() for spelling in spellings}
    known |= {squashed(name) for name in options.settings.columns.values()}
    return len(known.intersection(squashed(cell) for cell in set(row) if not cell.isdecimal()))


def check_mapping(options: Options) -> None:
    known = [*NAMES[options.feed], *POINTS.get(options.feed, ())]
    for name, header in options.settings.columns.items():
        place = f"arcuate.toml, exports.{options.feed}.columns"
        if name not in known:
            raise ArcuateError(f"{place}: {unknown_name('column', name, known)}")
        if name in POINTS.get(options.feed, ()) and header.count("{n}") != 1:
            raise ArcuateError(f'{place}: {name} needs {{n}} where the point\'s number goes, as in "P{{n}}".')


def _numbered(names: list[str], template: str) -> dict[int, int]:
    before, after = map(squashed, template.split("{n}"))
    matches = ((place, re.fullmatch(rf"{before}(\d+){after}", name)) for place, name in enumerate(names))
    return _once([(int(match[1]), place) for place, match in matches if match])


def _once(numbered: list[tuple[int, int]]) -> dict[int, int]:
    if len(dict(numbered)) < len(numbered):
        raise Unreadable("two columns have the same point's name; remove one")
    return dict(numbered)


def _long_series(names: list[str]) -> dict[int, int]:
    """The one run of numbered columns that is long enough to be a profile, whatever HEYEX calls it."""
    series = defaultdict(list)
    for place, name in enumerate(names):
        if match := re.fullmatch(r"(.*?)(\d+)(\D*)", name):
            series[match[1], match[3]].append((int(match[2]), place))
    long = [numbered for numbered in series.values() if len(numbered) >= MIN_PROFILE_POINTS]
    if len(long) > 1:
        raise NeedsSetting(
            'several runs of columns could be the profile.\nName it, as in rnfl = "Thickness {n}", '
            "under [exports.rnfl.columns] in arcuate.toml."
        )
    return _once(long[0]) if long else {}


def match(header: list[str], options: Options) -> Layout:
    feed, names = options.feed, list(map(squashed, header))
    spellings = _spellings(feed)
    templates = {name: f"{name}{{n}}" for name in POINTS.get(feed, ())}
    is_visualfields = feed == "sap" and {"id", "l1", "l54"} <= set(names)
    if is_visualfields:
        spellings["patient_id"].append("id")
        templates["td" if options.settings.values == "td" else "sens"] = "l{n}"

    mapping = options.settings.columns
    absent = [
        given for name, given in mapping.items()
        if not (_numbered(names, given) if name in templates else squashed(given) in names)
    ]  # fmt: skip
    is_mapped = bool(mapping) and not absent
    usual = {spelling for known in spellings.values() for spelling in known} | set(templates.values())
    if absent and any(given not in absent and not {given, squashed(given)} & usual for given in mapping.values()):
        raise NeedsSetting(
            f"the table has some of the mapped columns, but not {', '.join(absent)}.\n"
            f"Correct [exports.{feed}.columns] in arcuate.toml."
        )
    if "code" in spellings and any(re.fullmatch(r"code\d+", name) for name in names):
        raise LacksColumns("the table has several columns of codes; put them in one cell, or one in each row")
    if is_mapped:
        templates = {name: "" if template in mapping.values() else template for name, template in templates.items()}
        templates |= {name: given for name, given in mapping.items() if name in templates}
        spellings |= {name: [squashed(given)] for name, given in mapping.items() if name in spellings}

    cells = {}
    for name, candidates in spellings.items():
        if found := next((spelling for spelling in candidates if spelling in names), None):
            if names.count(found) > 1:
                raise Unreadable(f"two columns are named {name}; remove one")
            cells[name] = names.index(found)
    points = {name: _numbered(names, template) for name, template in templates.items() if template}
    if is_mapped:  # a column that the user calls sensitivity is not TD too, whatever its name
        taken = {place for name in mapping for place in points.get(name, {}).values()}
        points = {name: p for name, p in points.items() if name in mapping or not taken & set(p.values())}
    if feed == "rnfl" and not points.get("rnfl"):
        points["rnfl"] = _long_series(names)
    layout = Layout(cells, {name: places for name, places in points.items() if places}, is_mapped, is_visualfields)
    _require(layout, options, absent)
    return layout


def _require(layout: Layout, options: Options, absent: list[str]) -> None:
    present = {*layout.cells, *layout.points, *(() if options.needs_identity else ("patient_id", "date"))}
    lacking = [
        _POINT_NAMES.get(need[0], need[0])
        for need in _NEEDS[options.feed]
        if not any(present.issuperset(names.split()) for names in need)
    ]
    if lacking:
        cure = f"export them, or map their names under [exports.{options.feed}.columns] in arcuate.toml"
        if absent:
            cure = f"the mapping in arcuate.toml does not fit either, as there is no {', '.join(absent)}"
        raise LacksColumns(f"the table lacks {', '.join(lacking)}; {cure}")
    if options.feed == "sap" and layout.is_mapped and not options.settings.left_eyes:
        raise NeedsSetting(
            "a mapped field table must say how it lays out left eyes.\n"
            + options.cure('left_eyes = "right_eye_format" or "as_seen"')
        )


def field_coordinates(numbers: set[int]) -> dict[int, tuple[int, int]]:
    """Where each numbered column of a field table lies, for a right eye."""
    if numbers == set(range(1, 53)):
        return dict(enumerate((grid.XY_24_2[place] for place in grid.KEPT), 1))
    for layout in (grid.XY_24_2, grid.XY_30_2):
        places = dict(enumerate(layout, 1))
        blind = {number for number, (x, y) in places.items() if abs(x) == 15 and abs(y) == 3}
        if set(places) - blind <= numbers <= set(places):
            return places
    raise LacksColumns("the field's points must be numbered 1..54, 1..52 or, for 30-2, 1..76; export them all")


def profile_order(numbers: set[int]) -> list[int]:
    first, length = min(numbers), len(numbers)
    is_whole = first in (0, 1) and max(numbers) == first + length - 1
    if not is_whole or length < MIN_PROFILE_POINTS or (length % 128 and length % 360):
        raise LacksColumns(f"the profile's {length} columns are not a whole circle, such as 1..768; export them all")
    return sorted(numbers)
