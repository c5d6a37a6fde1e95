"""The sections of `arcuate.toml`. The cohort's defaults are the papers' thresholds."""

import difflib
import re
from datetime import date
from typing import Annotated, Any, ClassVar, Literal, Self
from urllib.parse import unquote, urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    field_serializer,
    field_validator,
    model_validator,
)

from arcuate.assets.core import own_models
from arcuate.assets.core.addresses import is_loopback
from arcuate.assets.core.devices import DEVICES, SPECTRALIS
from arcuate.assets.core.files import fingerprint

Profile = Literal["quick", "standard", "paper"]
Fraction = Annotated[float, Field(ge=0, le=1)]
Percent = Annotated[float, Field(ge=0, le=100)]
Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(ge=0)]
Whole = Annotated[int, Field(ge=0)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, validate_default=True)  # so 33 and 33.0 are one value

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown_name("setting", key, list(cls.model_fields)))
        return given


def unknown_name(kind: str, name: str, known: list[str]) -> str:
    """Words for a name that is not known, with the nearest that is."""
    nearest = difflib.get_close_matches(name, known, n=1, cutoff=0.5)
    hint = f'Did you mean "{nearest[0]}"?' if nearest else f"The known ones are {', '.join(known)}."
    return f'unknown {kind} "{name}". {hint}'


class Source(Section):
    """A feed's database."""

    url: str
    query: str
    password_env: str | None = None

    @field_validator("url")
    @classmethod
    def _without_password(cls, url: str) -> str:
        if not re.match(r"[\w+]+://", url):
            raise ValueError('it must be a SQLAlchemy URL, such as "postgresql+psycopg://user@host/database".')
        if re.search(r"^[\w+]+://[^:/]*:.*@|(password|passwd|pwd)\s*=", unquote(url), re.IGNORECASE):
            raise ValueError(
                "it holds a password. Put that in a variable of the environment, and name it as password_env."
            )
        return url

    @field_serializer("query")
    def _as_a_hash(self, query: str) -> str:
        """The settings are shown in reports and in Dagster's UI, and a query may list patients."""
        return f"hashed: {fingerprint(query)}"


class FeedSettings(Section):
    source: Source | None = None
    date_order: Literal["mdy", "dmy"] | None = None
    rate_unit: Literal["percent", "fraction"] | None = None
    columns: dict[str, str] = {}
    words: dict[str, dict[str, str]] = {}
    carry: dict[str, str] = {}  # the site's own columns: each one's name in the pairs, and its heading in the exports

    @field_validator("carry", mode="before")
    @classmethod
    def _named_as_columns(cls, carry: Any) -> Any:
        if not isinstance(carry, dict) or not all(re.fullmatch(r"[a-z][a-z0-9_]{0,39}", name) for name in carry):
            raise ValueError(
                'give each heading a name of up to 40 small letters, digits and _, as in { lens = "Lens status" }.'
            )
        return carry


class CodesFeed(FeedSettings):
    code_columns: list[str] | None = None

    @field_validator("carry")
    @classmethod
    def _has_none(cls, carry: dict[str, str]) -> dict[str, str]:
        if carry:
            raise ValueError("a pair has no one row of codes. Carry the column from the patients, or from a test.")
        return carry


class TestsFeed(FeedSettings):
    compare_birth_dates: bool = True


def _known_device(name: str) -> str:
    if name not in DEVICES:
        raise ValueError(unknown_name("device", name, list(DEVICES)))
    return name


DeviceName = Annotated[str, AfterValidator(_known_device)]


class RnflFeed(TestsFeed):
    device: DeviceName = SPECTRALIS
    left_clock_hours: Literal["clockwise", "anticlockwise"] | None = None
    sectors: Literal["classic", "gmpe"] | None = None


class PatientsFeed(FeedSettings):
    omop_id: Literal["person_source_value", "person_id"] = "person_source_value"


class SapFeed(TestsFeed):
    left_eyes: Literal["right_eye_format", "as_seen"] | None = None
    values: Literal["sensitivity", "td"] | None = None


class PhotosFeed(TestsFeed):
    stereo: bool | None = None
    file_pattern: str | None = None

    @field_validator("source")
    @classmethod
    def _has_none(cls, source: Source | None) -> None:
        if source:
            raise ValueError("photographs are files, and cannot come from a query. Export their table beside them.")


class Exports(Section):
    max_rejected_fraction: Fraction = 0.05
    max_shrink_fraction: Fraction = 0.10
    min_diagnosed_fraction: Fraction = 0.5
    patients: PatientsFeed = Field(default_factory=PatientsFeed)
    diagnoses: CodesFeed = Field(default_factory=CodesFeed)
    procedures: CodesFeed = Field(default_factory=CodesFeed)
    sap: SapFeed = Field(default_factory=SapFeed)
    rnfl: RnflFeed = Field(default_factory=RnflFeed)
    mrw: TestsFeed = Field(default_factory=TestsFeed)
    photos: PhotosFeed = Field(default_factory=PhotosFeed)

    @property
    def sources(self) -> dict[str, Source]:
        """By feed, for those that have a database."""
        return {name: feed.source for name, feed in self if isinstance(feed, FeedSettings) and feed.source}


def fit_to_show(condition: str) -> str:
    """Settings are shown in reports and in Dagster's UI. A condition on these columns may quote an identifier."""
    may_identify = re.search(r"\b(file|birth_date|patient_key)\b", condition, re.IGNORECASE)
    return f"hashed: {fingerprint(condition)}" if may_identify else condition


class OwnRule(Section):
    """A site's own exclusion: the feed's records for which a condition in SQL is true."""

    reason: Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
    feed: Literal["sap", "rnfl", "mrw", "photos"]
    where: str

    @field_serializer("where")
    def _as_shown(self, where: str) -> str:
        return fit_to_show(where)


class Cohort(Section):
    first_date: date = date.min
    last_date: date = date.max
    min_age_years: Whole = 18
    max_fixation_losses_percent: Percent = 33
    max_false_positives_percent: Percent = 15
    crop_30_2: bool = False
    min_quality_db: Amount = DEVICES[SPECTRALIS].cut_off or 0
    min_quality: dict[DeviceName, Amount] = {}
    circle_mm: Amount = 3.5
    max_circle_mm: Amount = 4.0
    max_unsegmented_fraction: Fraction = 0.05
    plausible_rnfl_um: tuple[Amount, Amount] = (20, 250)
    plausible_mrw_um: tuple[Amount, Amount] = (20, 1000)
    min_anatomy_records: Count = 200
    rules: list[OwnRule] = []

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.first_date > self.last_date:
            raise ValueError("first_date is after last_date. Swap them.")
        return self

    @field_validator("min_quality")
    @classmethod
    def _on_their_scales(cls, cut_offs: dict[str, float]) -> dict[str, float]:
        for device, cut_off in ((DEVICES[name], cut_off) for name, cut_off in cut_offs.items()):
            if cut_off > device.most_quality:
                raise ValueError(f"a {device.title}'s {device.quality_is} is at most {device.most_quality:g}.")
        return cut_offs

    @property
    def cut_offs(self) -> dict[str, float | None]:
        """The least quality for each device; None where it has no default, and none is set."""
        defaults = {name: device.cut_off for name, device in DEVICES.items()}
        return defaults | {SPECTRALIS: self.min_quality_db} | self.min_quality


class Split(Section):
    seed: Whole = 0
    train: Fraction = 0.6
    validation: Fraction = 0.2

    @model_validator(mode="after")
    def _leaves_a_test_split(self) -> Self:
        if self.train + self.validation >= 1:
            raise ValueError("train and validation leave no test patients. Make their sum less than 1.")
        return self


class StudySettings(Section):
    """What every study's section has."""

    known_models: ClassVar[tuple[str, ...]]
    models: list[str]
    seed: Whole = 0
    max_epochs: Count | None = None
    patience: Count | None = None

    @field_validator("models")
    @classmethod
    def _known_or_importable(cls, models: list[str]) -> list[str]:
        taken = list(cls.known_models)
        for model in dict.fromkeys(models):
            if own_models.is_import_path(model):
                if (name := own_models.name_of(model)) in taken:
                    raise ValueError(f'"{model}" would be called {name}, as another model is. Rename the class.')
                taken.append(name)
            elif model not in cls.known_models:
                raise ValueError(unknown_name("model", model, list(cls.known_models)))
        return models


class Evaluation(Section):
    bootstrap_draws: Annotated[int, Field(ge=100)] = 2000
    min_group_patients: Count = 11


class Promotion(Section):
    margin_fraction: Amount = 0.02
    keep_versions: Count = 3


class Automation(Section):
    cron: str = "0 2 * * 0"
    timezone: str = "UTC"
    poll_seconds: Count = 60
    settle_seconds: Whole = 120
    max_export_age_days: Count = 90
    query_every_minutes: Annotated[float, Field(gt=0)] = 360
    retries: Whole = 3
    retry_seconds: Amount = 120


class Alerts(Section):
    name: Annotated[str, Field(pattern=r"^[^\r\n]+$")] = "Arcuate"
    webhook: str | None = None
    email_to: list[str] = []
    email_from: str | None = None
    smtp_host: str | None = None
    smtp_port: Annotated[int, Field(ge=1, le=65535)] = 587
    smtp_user: str | None = None
    smtp_password_env: str | None = None

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        if self.webhook:
            address = urlsplit(self.webhook)
            if address.scheme != "https" and not (address.scheme == "http" and is_loopback(address.hostname)):
                raise ValueError("webhook must begin with https://, unless it is on this machine.")
        email = (self.email_to, self.email_from, self.smtp_host)
        if any(email) and not all(email):
            raise ValueError("email needs all of email_to, email_from and smtp_host.")
        return self


class Access(Section):
    group: str | None = None


class Compute(Section):
    device: str = "auto"

    @field_validator("device")
    @classmethod
    def _known(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|cuda(:\d{1,2})?", device):
            raise ValueError('it must be "auto", "cpu", "cuda", or such as "cuda:1" for the second GPU.')
        return device


class Cluster(Section):
    scheduler: str | None = None
    tls_ca_file: str | None = None
    tls_cert_file: str | None = None
    tls_key_file: str | None = None


class Settings(Section):
    """The sections that all studies share. `load_settings` adds one for each study."""

    profile: Profile = "standard"
    exports: Exports = Field(default_factory=Exports)
    cohort: Cohort = Field(default_factory=Cohort)
    split: Split = Field(default_factory=Split)
    evaluation: Evaluation = Field(default_factory=Evaluation)
    promotion: Promotion = Field(default_factory=Promotion)
    automation: Automation = Field(default_factory=Automation)
    compute: Compute = Field(default_factory=Compute)
    cluster: Cluster = Field(default_factory=Cluster)
    access: Access = Field(default_factory=Access)
    alerts: Alerts = Field(default_factory=Alerts, exclude=True)  # never shown: a webhook's address is its password

    @property
    def pattern(self) -> str:
        """The one pattern of fields that the site studies. It is set under [field], and holds for every study."""
        return self.field.pattern  # type: ignore[attr-defined]
