"""Finding the disc, stereo pairs, flags and the eye, on GRAPE's photographs. Run: python -m benchmarks.framing

The fitted weights and the limits of the flags come from the patients with odd numbers. The others are held out.
"""

import itertools
import time
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.linear_model import Ridge

from arcuate.ml.fundus.framing import Box, Framing, UnclearStereo, frame
from benchmarks.common import main
from benchmarks.fundus_pictures import (
    GRAPE,
    OTHER_CROPS,
    OTHER_WHOLES,
    SPOILINGS,
    Photo,
    borderless,
    crops,
    narrower_field,
    simulated_crop,
    simulated_pair,
    wholes,
    wide_pictures,
)

FOUND_WITHIN = 0.25  # of the crop's side
PROBE_BACKBONE = "convnext_tiny.fb_in22k"
VIEW_PX = 256


def framed(image: Image.Image, stereo: bool | None = None) -> Framing | None:
    try:
        return frame(image, stereo)
    except UnclearStereo:
        return None


def _percent(values: list) -> str:
    return f"{100 * np.mean(values):.1f}%" if len(values) else "-"


def _single(photo: Photo) -> Framing | None:
    found = framed(photo.image)
    return found if found and len(found.boxes) == 1 else None


def finding(work: Path) -> None:
    """the disc and the eye in all whole photographs as taken, and in the held-out patients' when changed"""
    every, rng = list(wholes()), np.random.default_rng(0)
    held_out = [photo for photo in every if photo.is_held_out]
    for name, change, photos in [("all", OTHER_WHOLES["as taken"], every)] + [
        (name, change, held_out) for name, change in OTHER_WHOLES.items()
    ]:
        rows = []
        for photo in (change(photo, rng) for photo in photos):
            found = _single(photo)
            box = found.boxes[0] if found and found.is_whole else None
            rows.append(
                {
                    "miss": photo.miss(box) if box else np.nan,
                    "misfit": abs(box.height / photo.crop_px - 1) if box else np.nan,
                    "has_eye": bool(found and found.eye),
                    "is_wrong_eye": bool(found and found.eye not in (None, photo.eye)),
                    "is_flagged": bool(found and found.flags),
                }
            )
        table = pd.DataFrame(rows).assign(is_found=lambda table: table.miss < FOUND_WITHIN)
        sums, means = table.sum(), table.mean()
        print(
            f"{name:28} found {sums.is_found:.0f} of {len(table)}, centre off by {means.miss:.1%}, side by "
            f"{means.misfit:.1%}; eye given {sums.has_eye:.0f}, wrong {sums.is_wrong_eye:.0f}; "
            f"flagged {sums.is_flagged:.0f}"
        )


def misleading(work: Path) -> None:
    """the eye, where the disc is in the middle or on the wrong side, and the macula mostly out of view"""
    for name, towards_disc in {"disc in the middle": 1.0, "disc on the macula's side": 1.3}.items():
        verdicts: Counter[str] = Counter()
        for photo in wholes(every=2):
            eye = frame(narrower_field(photo, 0.66, towards_disc).image, None).eye
            verdicts["none" if eye is None else "right" if eye == photo.eye else "wrong"] += 1
        print(f"{name:28} {dict(verdicts)}")


def disc_crops(work: Path) -> None:
    """disc crops that keep the whole picture as their box, and those flagged"""
    rng = np.random.default_rng(0)
    kinds = {
        name: map(change, crops(1 if name == "as taken" else 10), itertools.repeat(rng))
        for name, change in OTHER_CROPS.items()
    }
    kinds["1.5 times as wide"] = (photo.around_disc(1.5, 1.5) for photo in wholes(every=3))
    kinds["twice as wide"] = (photo.around_disc(2, 2) for photo in wholes(every=3))
    kinds["simulated"] = map(simulated_crop, range(100, 200))
    for name, photos in kinds.items():
        results = [(photo.is_held_out, Box(0, 0, *photo.image.size), frame(photo.image, None)) for photo in photos]
        kept = sum(found.boxes == (picture,) for _, picture, found in results)
        flagged = _percent([bool(found.flags) for *_, found in results])
        held_out = _percent([bool(found.flags) for is_held_out, _, found in results if is_held_out])
        counts = Counter(flag for *_, found in results for flag in found.flags)
        print(f"{name:28} kept {kept} of {len(results)}; flagged {flagged} (held out {held_out}) {dict(counts)}")


def flags(work: Path) -> None:
    """the held-out patients' pictures, spoiled by simulation: the share with the right flag, and with any"""
    rng = np.random.default_rng(0)
    kinds = {
        "whole": [photo for photo in wholes() if photo.is_held_out][::4],
        "crops": [photo for photo in crops() if photo.is_held_out][::12],
    }
    for name, spoiling in SPOILINGS.items():
        line = f"{spoiling.flag:11} {name + ' (held out)' * spoiling.is_held_out:42}"
        for kind in ["whole"] if spoiling.needs_whole else kinds:
            given = [frame(spoiling.change(photo, rng).image, False).flags for photo in kinds[kind]]
            line += f" {kind} {_percent([spoiling.flag in one for one in given])}, {_percent(list(map(bool, given)))}"
        print(line, flush=True)


def stereo(work: Path) -> None:
    """wide pictures, when nothing says whether they are stereo pairs"""
    verdicts: dict[str, Counter[str]] = defaultdict(Counter)
    for kind, image in wide_pictures(np.random.default_rng(0), every=6):
        found = framed(image)
        verdicts[kind]["unclear" if found is None else "pair" if len(found.boxes) == 2 else "single"] += 1
    for kind, counts in sorted(verdicts.items()):
        print(f"{kind:36} {dict(counts)}")


def speed(work: Path) -> None:
    """processor time a picture, once it is decoded"""
    kinds = {
        "whole, as taken": ((photo.image, None) for photo in wholes(least_px=10_000, every=5)),
        "whole, 6,000 × 4,000": (
            (photo.cut(-0.25, 0, 1.25, 1).image.resize((6000, 4000)), None) for photo in wholes(every=50)
        ),
        "whole, 3:2 with no border": ((borderless(photo, 0.52).image, None) for photo in wholes(every=10)),
        "disc crop": ((photo.image, None) for photo in crops(every=5)),
        "simulated stereo pair": ((simulated_pair(seed), True) for seed in range(30)),
    }
    for name, pictures in kinds.items():
        times_ms = []
        for image, is_stereo in pictures:
            started = time.process_time()
            framed(image, is_stereo)
            times_ms.append(1000 * (time.process_time() - started))
        print(f"{name:28} median {np.median(times_ms):.1f} ms, most {max(times_ms):.0f} ms")


def estimates(work: Path) -> None:
    """mean RNFL from a whole photograph against that from its own crop, by ridge on the tuned network's features"""
    import torch

    from arcuate.ml.photo import backbones, models

    layers = [(PROBE_BACKBONE, backbones.middle_layers(PROBE_BACKBONE, VIEW_PX))]
    net = models.tuned_net({"image_px": VIEW_PX, "layers": layers, "targets": ["global"]}, pretrained=True).eval()

    @torch.no_grad()
    def features(image: Image.Image, eye: str) -> np.ndarray:
        views = torch.tensor(np.array(image.resize((VIEW_PX, VIEW_PX), Image.Resampling.BICUBIC)))[None]
        return net.features(net.images(views, torch.tensor([eye == "OS"])))[0].numpy()

    baseline = pd.read_csv(GRAPE / "baseline.csv", index_col="photo")
    rnfl_um = pd.to_numeric(baseline.rnfl_mean, errors="coerce").dropna()
    own = {crop.name: features(crop.image, crop.eye) for crop in crops() if crop.name in rnfl_um}
    found = {
        photo.name: features(photo.image.crop(frame(photo.image, None).boxes[0]), photo.eye)
        for photo in wholes(least_px=10_000)
        if photo.name in own
    }
    sd = np.std(list(own.values()), axis=0)
    scale = net.kernel_weights.sqrt().numpy() / (sd + 0.01 * sd.mean())
    rows = []
    for fold in range(5):
        training = [name for name in own if baseline.subject[name] % 5 != fold]
        ridge = Ridge(0.3).fit(np.array([own[name] * scale for name in training]), rnfl_um[training])
        for name in found.keys() - training:
            rows.append([rnfl_um[name], *ridge.predict(np.array([own[name], found[name]]) * scale)])
    observed_um, from_crop_um, from_whole_um = np.transpose(rows)
    print(f"{len(rows)} photographs: the two differ by {np.abs(from_whole_um - from_crop_um).mean():.2f} µm")
    for name, estimates_um in (("crop", from_crop_um), ("whole photograph", from_whole_um)):
        print(f"MAE from the {name}: {np.abs(estimates_um - observed_um).mean():.2f} µm")


if __name__ == "__main__":
    PARTS = (finding, misleading, disc_crops, flags, stereo, speed, estimates)
    main({part.__name__: part for part in PARTS}, need_public_data=tuple(part.__name__ for part in PARTS))
