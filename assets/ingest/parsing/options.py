"""All that decides how a feed's files are parsed."""

from dataclasses import dataclass
from typing import Any

from arcuate.assets.core.settings import Settings


@dataclass(frozen=True)
class ParseOptions:
    """The settings that parsing one feed goes by."""

    feed: str  # or the name of one of the user's lists
    settings: Any  # the feed's section of [exports]
    needs_birth: bool  # false when the patients feed gives birth dates, and a test's own is only compared with it
    needs_identity: bool = True  # false for a prediction, which can do without a patient and a date

    @classmethod
    def of(cls, feed: str, settings: Settings, has_patients: bool) -> "ParseOptions":
        """A feed's options. `has_patients` says whether the site has a patients feed to give birth dates."""
        return cls(
            feed=feed, settings=getattr(settings.exports, feed), needs_birth=feed == "patients" or not has_patients
        )

    def cure(self, setting: str) -> str:
        """The sentence that says where to put a setting."""
        return f"Set {setting} under [exports.{self.feed}] in arcuate.toml."
