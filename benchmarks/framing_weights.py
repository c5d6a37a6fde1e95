"""Fitting the disc finder, on the patients with odd numbers. Run: python -m benchmarks.framing_weights"""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from arcuate.ml.fundus import disc, field_of_view, laterality, view
from arcuate.ml.fundus.disc import Disc
from arcuate.ml.fundus.framing import Box
from arcuate.ml.fundus.retina import Retina
from arcuate.pipelines.simulator.eyes import Rng
from benchmarks.common import main
from benchmarks.fundus_pictures import OTHER_CROPS, OTHER_WHOLES, SPOILINGS, Photo, crops, simulated_crop, wholes


def _retina_of(photo: Photo) -> Retina:
    picture = Box(0, 0, *photo.image.size)
    return Retina.within(photo.image, picture, field_of_view.find(photo.image, picture))


def _disc_examples(photos: list[Photo], rng: Rng) -> Iterator[tuple[Photo, bool]]:
    """Pictures, and whether each has a disc in view."""
    spoilings = [spoiling for spoiling in SPOILINGS.values() if not spoiling.is_held_out]
    others = itertools.cycle(OTHER_WHOLES.values())
    spoilers = itertools.cycle(spoiling.change for spoiling in spoilings if spoiling.flag != "no_disc")
    for photo in photos:
        yield from ((one, True) for one in (photo, next(others)(photo, rng), next(spoilers)(photo, rng)))
        yield from ((spoiling.change(photo, rng), False) for spoiling in spoilings if spoiling.flag == "no_disc")
    for crop, change in zip(crops(), itertools.cycle(OTHER_CROPS.values())):
        if not crop.is_held_out:
            yield change(crop, rng), True
    yield from ((simulated_crop(seed), True) for seed in range(30))


def _fit_disc(photos: list[Photo], rng: Rng) -> np.ndarray:
    cues, is_disc = [], []
    for photo, has_disc in _disc_examples(photos, rng):
        retina = _retina_of(photo)
        for candidate in disc.candidates(retina, view.crop_sides_px(retina)):
            miss = photo.miss(candidate.box) if has_disc else np.inf
            is_right = miss < 0.22 and 0.7 < candidate.crop_px / photo.crop_px < 1.45
            if is_right or miss > 0.4:  # a near miss is neither
                cues.append(disc.cues(retina.patch(candidate.box, disc.PATCH_PX)))
                is_disc.append(is_right)
    return LogisticRegression(fit_intercept=False, max_iter=1000).fit(cues, is_disc).coef_[0]


def _guesses(photos: list[Photo], rng: Rng, shift_sd: float, growth: float) -> Iterator[tuple[Photo, Retina, Disc]]:
    """Each true crop a dozen times, a little out of place and size."""
    for photo in photos:
        retina = _retina_of(photo)
        for across, down in rng.normal(0, shift_sd * photo.crop_px, (12, 2)):
            crop_px = photo.crop_px * np.exp(rng.uniform(-growth, growth))
            yield photo, retina, Disc(photo.x_px + across, photo.y_px + down, crop_px)


def _fit_centring(photos: list[Photo], rng: Rng) -> np.ndarray:
    leanings, steps = [], []
    for photo, retina, guess in _guesses(photos, rng, shift_sd=0.045, growth=0.15):
        leaning = disc.lopsidedness(retina.patch(guess.box, disc.PATCH_PX))
        leanings += [leaning.real, leaning.imag]
        steps += list(np.subtract((photo.x_px, photo.y_px), guess.box.centre) / guess.crop_px)
    return Ridge(3, fit_intercept=False).fit(np.array(leanings), steps).coef_


def _fit_measuring(photos: list[Photo], rng: Rng) -> np.ndarray:
    profiles, growths = [], []
    for photo, retina, guess in _guesses(photos, rng, shift_sd=0.04, growth=0.55):
        profiles.append(disc.ring_profile(retina.patch(guess.box, disc.PATCH_PX)))
        growths.append(np.log(photo.crop_px / guess.crop_px))
    return Ridge(3, fit_intercept=False).fit(np.array(profiles), growths).coef_


def _fit_right_eye(photos: list[Photo], rng: Rng) -> np.ndarray:
    """Half of the examples have no macula in view, so that the vessels count too."""
    as_right_eye = []
    for photo, retina, guess in itertools.islice(_guesses(photos, rng, shift_sd=0.025, growth=0.12), 0, None, 4):
        for shown in (retina, retina._replace(box=guess._replace(crop_px=1.8 * guess.crop_px).box.within(retina.box))):
            as_right_eye.append(
                laterality.cues(laterality.surroundings(shown, guess)) * (1 if photo.eye == "OD" else -1)
            )
    cues = np.concatenate([as_right_eye, np.negative(as_right_eye)])
    return LogisticRegression(C=0.5, fit_intercept=False).fit(cues, np.arange(len(cues)) < len(as_right_eye)).coef_[0]


def weights(work: Path) -> None:
    """the numbers in ml/fundus/weights.py, fitted again"""
    photos = [photo for photo in wholes() if not photo.is_held_out]
    fits = {"DISC": _fit_disc, "CENTRING": _fit_centring, "MEASURING": _fit_measuring, "RIGHT_EYE": _fit_right_eye}
    for name, fit in fits.items():
        print(f"{name} = {[round(float(weight), 3) for weight in fit(photos, np.random.default_rng(0))]}")


if __name__ == "__main__":
    main({"weights": weights}, need_public_data=("weights",))
