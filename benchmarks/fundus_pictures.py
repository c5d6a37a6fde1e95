"""GRAPE's photographs and simulated ones, and the ways in which a clinic might take, save or spoil them."""

import csv
import io
import itertools
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

from arcuate.ml.fundus.framing import Box
from arcuate.pipelines.simulator import eyes, photograph
from arcuate.pipelines.simulator.eyes import Rng
from benchmarks.common import PUBLIC_DATA

GRAPE = PUBLIC_DATA / "grape"
BLACK, GREY, WHITE = (0, 0, 0), (128, 128, 128), (255, 255, 255)


class Photo(NamedTuple):
    """A picture, and where its disc crop is."""

    name: str  # such as 12_OD_1.jpg: the patient, the eye and the visit
    image: Image.Image
    x_px: float
    y_px: float
    crop_px: float

    @property
    def patient(self) -> int:
        return int(self.name.split("_")[0])

    @property
    def eye(self) -> str:
        return self.name.split("_")[1]

    @property
    def is_held_out(self) -> bool:
        return self.patient % 2 == 0

    def miss(self, box: Box) -> float:
        """How far a box's centre is from the crop's, in widths of the crop."""
        across_px, down_px = (box.left + box.right) / 2 - self.x_px, (box.top + box.bottom) / 2 - self.y_px
        return float(np.hypot(across_px, down_px) / self.crop_px)

    def showing(self, image: Image.Image) -> "Photo":
        return self._replace(image=image)

    def scaled(self, factor: float) -> "Photo":
        image = self.image.resize([round(side * factor) for side in self.image.size], Image.Resampling.BICUBIC)
        return Photo(self.name, image, self.x_px * factor, self.y_px * factor, self.crop_px * factor)

    def cut(self, left: float, top: float, right: float, bottom: float, padding: tuple = BLACK) -> "Photo":
        """The edges are shares of the picture's width and height. Beyond 0 and 1 lies padding."""
        width, height = self.image.size
        box = Box(round(left * width), round(top * height), round(right * width), round(bottom * height))
        image = Image.new("RGB", (box.width, box.height), padding)
        image.paste(self.image, (-box.left, -box.top))
        return Photo(self.name, image, self.x_px - box.left, self.y_px - box.top, self.crop_px)

    def around_disc(self, crops_wide: float, crops_high: float) -> "Photo":
        x, y = self.x_px / self.image.width, self.y_px / self.image.height
        across, down = crops_wide * self.crop_px / self.image.width, crops_high * self.crop_px / self.image.height
        return self.cut(x - across / 2, y - down / 2, x + across / 2, y + down / 2)

    def turned(self, degrees: float, padding: tuple = BLACK) -> "Photo":
        middle = complex(*self.image.size) / 2
        place = middle + (complex(self.x_px, self.y_px) - middle) * np.exp(-1j * np.radians(degrees))
        image = self.image.rotate(degrees, Image.Resampling.BILINEAR, fillcolor=padding)
        return Photo(self.name, image, place.real, place.imag, self.crop_px)

    def mirrored(self) -> "Photo":
        name = self.name.replace(self.eye, "OS" if self.eye == "OD" else "OD")
        return Photo(name, ImageOps.mirror(self.image), self.image.width - self.x_px, self.y_px, self.crop_px)


def wholes(least_px: int = 700, every: int = 1) -> Iterator[Photo]:
    """GRAPE's whole photographs, halved as they are decoded if that leaves them `least_px` wide."""
    with (GRAPE / "disc_boxes.csv").open() as file:
        rows = list(csv.DictReader(file))
    for row in rows[::every]:
        image = Image.open(GRAPE / "full" / row["photo"])
        image.draft("RGB", (least_px, least_px))
        left, top, side = (int(row[name]) * image.width / int(row["width"]) for name in ("left", "top", "crop_width"))
        yield Photo(row["photo"], image.convert("RGB"), left + side / 2, top + side / 2, side)


def crops(every: int = 1) -> Iterator[Photo]:
    for path in sorted((GRAPE / "roi").glob("*.jpg"))[::every]:
        image = Image.open(path).convert("RGB")
        yield Photo(path.name, image, image.width / 2, image.height / 2, image.width)


def simulated_pair(seed: int) -> Image.Image:
    """Odd seeds are left eyes."""
    rng = np.random.default_rng(seed)
    rim_um = rng.uniform(60, 450) * rng.uniform(0.7, 1.2, 6)
    loss = np.full(eyes.STEPS, rng.uniform(0, 0.7))
    return photograph.render(rng, eye_seed=seed, rim_um=rim_um, loss=loss, is_left=seed % 2 == 1)


def simulated_crop(seed: int) -> Photo:
    side_px = photograph.SIZE_PX
    view = simulated_pair(seed).crop((0, 0, side_px, side_px))
    return Photo(f"{seed}_{'OS' if seed % 2 else 'OD'}", view, side_px / 2, side_px / 2, side_px)


@cache
def simulated_whole(seed: int, disc_place: tuple[float, float] = photograph.DISC_PLACE) -> Photo:
    is_left = seed % 2 == 1
    rng = np.random.default_rng(seed)
    image = photograph.whole_fundus(rng, simulated_pair(seed), is_left=is_left, disc_place=disc_place)
    x, y = -disc_place[0] if is_left else disc_place[0], disc_place[1]
    x_px, y_px = (1 + x) * image.width / 2, (1 + y) * image.height / 2
    return Photo(f"{seed}_{'OS' if is_left else 'OD'}", image, x_px, y_px, photograph.SIZE_PX)


# Other ways to take or save the same photograph.

Change = Callable[[Photo, Rng], Photo]


def _toned(photo: Photo, curve: Callable[[np.ndarray], np.ndarray]) -> Photo:
    """`curve` takes a column of levels from 0 to 1, and gives one column or one for each colour."""
    levels = np.broadcast_to(curve(np.linspace(0, 1, 256)[:, None]), (256, 3))
    return photo.showing(photo.image.point(np.rint(255 * levels.clip(0, 1)).astype(int).T.ravel().tolist()))


def _gained(photo: Photo, gain: float) -> Photo:
    return _toned(photo, lambda level: gain * level)


def _with_pixels(photo: Photo, pixels: np.ndarray) -> Photo:
    return photo.showing(Image.fromarray(np.rint(pixels).clip(0, 255).astype(np.uint8)))


def noisy(photo: Photo, rng: Rng, sd: float = 5) -> Photo:
    pixels = np.asarray(photo.image)
    return _with_pixels(photo, pixels + sd * rng.standard_normal(pixels.shape, np.float32))


def compressed(photo: Photo, quality: int) -> Photo:
    file = io.BytesIO()
    photo.image.save(file, "JPEG", quality=quality)
    return photo.showing(Image.open(file).convert("RGB"))


def recoloured(photo: Photo, rng: Rng) -> Photo:
    gains, gamma = rng.uniform((0.8, 0.8, 0.6), (1.1, 1.25, 1.5)), rng.uniform(0.75, 1.1)
    return _toned(photo, lambda level: gains * level**gamma)


def lettered(photo: Photo, rng: Rng) -> Photo:
    photo = photo.cut(-0.17, 0, 1.17, 1)
    draw, (width, height) = ImageDraw.Draw(photo.image), photo.image.size
    draw.text((0.01 * width, 0.01 * height), "SAMPLE, A. 0012345\n2020-06-15", WHITE, font_size=height / 25)
    draw.rectangle((0.88 * width, 0.9 * height, width, height), WHITE)
    return photo


def narrower_field(photo: Photo, share: float, towards_disc: float) -> Photo:
    """A round field with a share of the diameter, centred some of the way from the old centre to the disc."""
    x = 0.5 + towards_disc * (photo.x_px / photo.image.width - 0.5)
    y = 0.5 + towards_disc * (photo.y_px / photo.image.height - 0.5)
    photo = photo.cut(x - share / 2, y - share / 2, x + share / 2, y + share / 2)
    field = Image.new("L", photo.image.size)
    ImageDraw.Draw(field).ellipse((0, 0, *field.size), 255)
    return photo.showing(Image.composite(photo.image, Image.new("RGB", field.size), field))


def _shifted(photo: Photo, rng: Rng, padding: tuple) -> Photo:
    left, top, right, bottom = rng.uniform(0, (0.3, 0.2, 0.3, 0.2))
    return photo.cut(-left, -top, 1 + right, 1 + bottom, padding)


def _slid(photo: Photo, rng: Rng) -> Photo:
    across, down = rng.uniform(-0.08, 0.08, 2)
    return photo.cut(across, down, 1 + across, 1 + down)


def borderless(photo: Photo, height: float) -> Photo:
    """The widest rectangle of that height in the field."""
    half_width = np.sqrt(0.48**2 - (height / 2) ** 2)
    return photo.cut(0.5 - half_width, 0.5 - height / 2, 0.5 + half_width, 0.5 + height / 2)


def _stretched(photo: Photo, rng: Rng) -> Photo:
    factor = rng.choice([0.85, 1.2])
    image = photo.image.resize((round(photo.image.width * factor), photo.image.height))
    return photo._replace(image=image, x_px=photo.x_px * factor)


OTHER_WHOLES: dict[str, Change] = {
    "as taken": lambda photo, rng: photo,
    "mirrored": lambda photo, rng: photo.mirrored(),
    "padded to 3:2": lambda photo, rng: photo.cut(-0.25, 0, 1.25, 1),
    "padded unevenly": lambda photo, rng: _shifted(photo, rng, BLACK),
    "padded with white": lambda photo, rng: _shifted(photo, rng, WHITE),
    "padded with grey": lambda photo, rng: _shifted(photo, rng, GREY),
    "shifted": _slid,
    "turned by up to 10°": lambda photo, rng: photo.turned(rng.uniform(-10, 10), (BLACK, WHITE)[rng.integers(2)]),
    "cut at top and bottom, 3:2": lambda photo, rng: photo.cut(-0.07, 0.12, 1.07, 0.88),
    "stretched by a fifth": _stretched,
    "lettered, 4:3": lettered,
    "recoloured": recoloured,
    "500 px, JPEG quality 40": lambda photo, rng: compressed(photo.scaled(500 / photo.image.width), 40),
    "noisy": noisy,
    "30° field": lambda photo, rng: narrower_field(photo, 0.66, towards_disc=0.55),
    "no border, 4:3": lambda photo, rng: borderless(photo, 0.58),
    "no border, 3:2": lambda photo, rng: borderless(photo, 0.52),
}
OTHER_CROPS: dict[str, Change] = {
    "as taken": lambda photo, rng: photo,
    "tighter": lambda photo, rng: photo.around_disc(0.7, 0.7),
    "portrait": lambda photo, rng: photo.around_disc(0.75, 1),
    "landscape": lambda photo, rng: photo.around_disc(1, 0.75),
    "off centre": lambda photo, rng: photo.cut(0.2, 0.1, 1, 0.9),
    "padded": lambda photo, rng: photo.cut(-0.15, 0, 1.15, 1),
    "turned by up to 10°": lambda photo, rng: photo.turned(rng.uniform(-10, 10)),
    "recoloured": recoloured,
    "200 px, JPEG quality 40": lambda photo, rng: compressed(photo.scaled(200 / photo.image.width), 40),
    "noisy": noisy,
}


# Ways to spoil a photograph. Lengths are shares of the disc crop's side, so they suit crops and whole photographs.


def _defocused(photo: Photo, rng: Rng) -> Photo:
    return photo.showing(photo.image.filter(ImageFilter.GaussianBlur(rng.uniform(0.015, 0.04) * photo.crop_px)))


def _smeared(photo: Photo, offsets_px: np.ndarray) -> Photo:
    """The mean of copies, each moved by one of the complex offsets."""
    reach = int(np.abs(offsets_px).max()) + 1
    padded = np.pad(np.asarray(photo.image), ((reach, reach), (reach, reach), (0, 0)), mode="edge")
    width, height = photo.image.size
    total = np.zeros((height, width, 3), np.uint16)
    for offset in offsets_px:
        top, left = reach + round(offset.imag), reach + round(offset.real)
        total += padded[top : top + height, left : left + width]
    return _with_pixels(photo, total / np.float32(len(offsets_px)))


def _moved(photo: Photo, rng: Rng) -> Photo:
    length_px = rng.uniform(0.08, 0.16) * photo.crop_px
    return _smeared(photo, np.linspace(-0.5, 0.5, 40) * length_px * np.exp(1j * rng.uniform(0, np.pi)))


def _through_round_aperture(photo: Photo, rng: Rng) -> Photo:
    turns = np.arange(60)  # a sunflower's spiral fills a circle evenly
    return _smeared(photo, rng.uniform(0.03, 0.07) * photo.crop_px * np.sqrt(turns / 60) * np.exp(2.4j * turns))


def _enlarged(photo: Photo, rng: Rng) -> Photo:
    return photo.showing(photo.scaled(rng.uniform(12, 22) / photo.crop_px).image.resize(photo.image.size))


def _veiled(photo: Photo, rng: Rng, colour: tuple, is_within_field: bool) -> Photo:
    veiled = Image.blend(photo.image, Image.new("RGB", photo.image.size, colour), rng.uniform(0.6, 0.8))
    return _within_field(photo, veiled) if is_within_field else photo.showing(veiled)


def _within_field(photo: Photo, image: Image.Image) -> Photo:
    """The camera's mask stays black, whatever the eye does."""
    is_lit = photo.image.getchannel("R").point(lambda level: 255 * (level > 6))
    return photo.showing(Image.composite(image, photo.image, is_lit))


def _flared(photo: Photo, rng: Rng) -> Photo:
    y_px, x_px = np.indices(photo.image.size[::-1], np.float32, sparse=True)
    across, down = rng.uniform(-0.25, 0.25, 2) * photo.crop_px
    distance = np.hypot(x_px - photo.x_px - across, y_px - photo.y_px - down) / photo.crop_px
    opacity = Image.fromarray((230 * np.exp(-(distance**2) / 1.2)).astype(np.uint8))
    return _within_field(photo, Image.composite(Image.new("RGB", opacity.size, (255, 245, 230)), photo.image, opacity))


def _overexposed(photo: Photo, rng: Rng) -> Photo:
    """So that most of the disc crop's green is at or near its limit."""
    green = np.median(np.asarray(photo.around_disc(1, 1).image)[..., 1]) / 255
    return _gained(photo, rng.uniform(0.85, 1.2) / green)


def _elsewhere(photo: Photo, across: float, down: float) -> Photo:
    """A crop of a whole photograph, some crops' widths from the disc, towards the macula and downwards."""
    x_px = photo.x_px + (-1 if photo.eye == "OD" else 1) * across * photo.crop_px
    return photo._replace(x_px=x_px, y_px=photo.y_px + down * photo.crop_px).around_disc(1, 1)


def _field_without_disc(photo: Photo, rng: Rng) -> Photo:
    x_px = photo.x_px + (-1 if photo.eye == "OD" else 1) * 1.35 * photo.crop_px
    return narrower_field(photo._replace(x_px=x_px, y_px=photo.image.height / 2), 0.5, towards_disc=1)


def _painted_out(photo: Photo, rng: Rng) -> Photo:
    """Retina from beyond the macula covers the disc."""
    cover = _elsewhere(photo, 1.3, 0.5).image
    opacity = Image.radial_gradient("L").resize(cover.size).point(lambda level: min(max(6 * (178 - level), 0), 255))
    image = photo.image.copy()
    image.paste(cover, (round(photo.x_px - cover.width / 2), round(photo.y_px - cover.height / 2)), opacity)
    return photo.showing(image)


def _under_eyelid(photo: Photo, rng: Rng) -> Photo:
    y_px = np.arange(photo.image.height, dtype=np.float32)[:, None, None]
    opacity = np.clip((photo.y_px - y_px) / (0.2 * photo.crop_px) + 2.5, 0, 1)
    skin = np.array((200, 140, 110), np.float32) * rng.uniform(0.3, 1.1)
    pixels = np.asarray(photo.image)
    return _within_field(photo, noisy(_with_pixels(photo, pixels + opacity * (skin - pixels)), rng, 2).image)


def _flat(photo: Photo, colour: tuple) -> Photo:
    return photo.showing(Image.new("RGB", photo.image.size, colour))


class Spoiling(NamedTuple):
    flag: str
    change: Change
    is_held_out: bool = False  # no weight was fitted to it
    needs_whole: bool = False


SPOILINGS = {
    "Gaussian blur": Spoiling("blurred", _defocused),
    "motion": Spoiling("blurred", _moved),
    "blur, then noise": Spoiling("blurred", lambda photo, rng: noisy(_defocused(photo, rng), rng)),
    "defocus, then JPEG": Spoiling(
        "blurred", lambda photo, rng: compressed(_through_round_aperture(photo, rng), 60), is_held_out=True
    ),
    "enlarged from a thumbnail": Spoiling("blurred", _enlarged, is_held_out=True),
    "gain of 0.08 to 0.25": Spoiling("too_dark", lambda photo, rng: _gained(photo, rng.uniform(0.08, 0.25))),
    "half the light, gamma 2.2": Spoiling(
        "too_dark", lambda photo, rng: _toned(photo, lambda level: (level / 2) ** 2.2), is_held_out=True
    ),
    "gain of 0.15, then noise": Spoiling(
        "too_dark", lambda photo, rng: noisy(_gained(photo, 0.15), rng, 4), is_held_out=True
    ),
    "white haze": Spoiling("washed_out", lambda photo, rng: _veiled(photo, rng, (235, 230, 220), True)),
    "over-exposure": Spoiling("washed_out", _overexposed),
    "grey veil on the backdrop too": Spoiling(
        "washed_out", lambda photo, rng: _veiled(photo, rng, (170, 170, 170), False), is_held_out=True
    ),
    "low contrast": Spoiling(
        "washed_out",
        lambda photo, rng: photo.showing(ImageEnhance.Contrast(photo.image).enhance(rng.uniform(0.1, 0.25))),
    ),
    "flare": Spoiling("washed_out", _flared, is_held_out=True),
    "crop of the macula": Spoiling("no_disc", lambda photo, rng: _elsewhere(photo, 1.15, 0.1), needs_whole=True),
    "field without the disc": Spoiling("no_disc", _field_without_disc, needs_whole=True),
    "crop of an arcade": Spoiling(
        "no_disc", lambda photo, rng: _elsewhere(photo, 0.8, rng.choice([-0.8, 0.8])), True, needs_whole=True
    ),
    "disc painted out": Spoiling("no_disc", _painted_out, is_held_out=True, needs_whole=True),
    "eyelid": Spoiling("no_disc", _under_eyelid),
    "lens cap": Spoiling("no_disc", lambda photo, rng: noisy(_flat(photo, (4, 3, 3)), rng, 2), is_held_out=True),
    "noise": Spoiling("no_disc", lambda photo, rng: noisy(_flat(photo, (150, 80, 50)), rng, 40), is_held_out=True),
}


# Stereo pairs.


def side_by_side(left: Image.Image, right: Image.Image, gap_px: int = 0) -> Image.Image:
    pair = Image.new("RGB", (2 * left.width + gap_px, left.height))
    pair.paste(left)
    pair.paste(right.resize(left.size), (left.width + gap_px, 0))
    return pair


def other_view(photo: Photo, rng: Rng) -> Photo:
    """Simulated, as through the other side of the pupil: sheared, moved, and with another focus and exposure."""
    shear, (across_px, down_px) = rng.uniform(-0.02, 0.02), rng.uniform(-0.04, 0.04, 2) * photo.crop_px
    matrix = (1, shear, across_px - shear * photo.y_px, 0, 1, down_px)
    image = photo.image.transform(photo.image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 0.006) * photo.crop_px))
    return noisy(_gained(photo.showing(image), rng.uniform(0.65, 1.2)), rng, 2)


def wide_pictures(rng: Rng, every: int = 1) -> Iterator[tuple[str, Image.Image]]:
    """Pictures of each kind, at least 1.5 times as wide as they are high."""
    for before, crop in itertools.islice(itertools.pairwise(crops()), 0, None, every):
        if (before.patient, before.eye) != (crop.patient, crop.eye):
            yield "two eyes' crops", side_by_side(before.image, crop.image)
            continue
        yield "pair: two visits' crops", side_by_side(before.image, crop.image)
        portraits = (one.around_disc(0.75, 1).image for one in (before, crop))
        yield "pair: two visits, 3:2 in all", side_by_side(*portraits)
    for before, photo in itertools.islice(itertools.pairwise(wholes()), 0, None, every):
        views = (photo, other_view(photo, rng))
        yield "pair: whole, simulated parallax", side_by_side(*(one.image for one in views))
        yield "pair: 3:2, simulated parallax", side_by_side(*(one.around_disc(0.9, 1.2).image for one in views), 8)
        yield "pair: round 20° fields, likewise", side_by_side(*(narrower_field(one, 0.4, 1).image for one in views))
        yield "two eyes' whole photographs", side_by_side(before.image, photo.image)
        yield "single: whole, padded to 2:1", photo.cut(-0.5, 0, 1.5, 1).image
        yield "single: whole, no border", borderless(photo, 0.52).image
        yield "single: disc crop", photo.around_disc(1.5, 1).image
    for seed in range(0, 100, every):
        yield "pair: the simulator's", simulated_pair(seed)
