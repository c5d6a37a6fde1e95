"""A rendered stereo photograph of a disc whose rim has the given widths."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from arcuate.ml.geometry import circle
from arcuate.pipelines.simulator.eyes import ANGLE_DEG

SIZE_PX = 256
RIM_UM_PER_RADIUS = 480


def _vessels(rng: np.random.Generator, radius_px: float) -> np.ndarray:
    image = Image.new("L", (2 * SIZE_PX, 2 * SIZE_PX))
    draw = ImageDraw.Draw(image)
    for start_deg, bend_deg, width in (
        (88, -42, 11),
        (100, -35, 7),
        (272, 42, 11),
        (260, 35, 7),
        (135, 12, 6),
        (225, -12, 6),
        (0, 0, 2),
    ):
        along = np.linspace(0, 1, 40)
        wiggle = 4 * np.sin(along * rng.uniform(6, 14) + rng.uniform(0, 6))
        angle = np.radians(rng.normal(start_deg, 8) + bend_deg * along + wiggle)
        x = SIZE_PX + 0.4 * radius_px - 1.5 * SIZE_PX * along * np.cos(angle)
        y = SIZE_PX - 1.5 * SIZE_PX * along * np.sin(angle)
        draw.line(list(zip(x, y, strict=True)), fill=int(rng.uniform(150, 230)), width=width, joint="curve")
    return np.asarray(image.reduce(2).filter(ImageFilter.GaussianBlur(0.8)), np.float32) / 255


def render(eye_seed: int, rng: np.random.Generator, rim_um: np.ndarray, loss: np.ndarray, is_left: bool) -> Image.Image:
    """Two views side by side. `eye_seed` keeps an eye's look the same from visit to visit."""
    own = np.random.default_rng(eye_seed)
    radius_px = own.normal(66, 5)
    fundus = np.array([170, 78, 42], np.float32) * own.normal(1, [0.12, 0.15, 0.18])
    vessels = _vessels(own, radius_px)
    texture = np.asarray(
        Image.fromarray(own.normal(0, 1, (24, 24)).astype(np.float32)).resize(
            (SIZE_PX, SIZE_PX), Image.Resampling.BICUBIC
        )
    )
    centres_deg = [sum(circle.BOUNDS_DEG[name]) / 2 for name in circle.SECTORS]
    seen_um = rim_um * own.normal(1, 0.07) * own.normal(1, 0.05, 6)  # colour shows the rim only roughly
    shift = rng.integers(-8, 9, 2)
    y, x = np.indices((SIZE_PX, SIZE_PX), np.float32) - SIZE_PX / 2

    def polar(x_px: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # In a right eye the temporal side is on the photograph's left.
        return np.hypot(x_px, y / 1.08) / radius_px, np.degrees(np.arctan2(-y, -x_px))

    def blend(base: np.ndarray, colour: tuple[int, int, int], share: np.ndarray) -> np.ndarray:
        return base + (np.array(colour, np.float32) - base) * np.clip(share, 0, 1)[..., None]

    distance, angle_deg = polar(x)
    sheen = 1 - np.interp(angle_deg, ANGLE_DEG, loss, period=360)
    retina = fundus * (1 + 0.035 * texture[..., None]) + (22 * sheen * np.exp(-distance / 2))[..., None]
    disc = blend(retina, (232, 138, 92), (1 - distance) / 0.07 + 0.5)
    views = []
    for parallax_px in (-2, 2):  # the cup is deep, so it moves between the views
        cup_distance, cup_angle_deg = polar(x + parallax_px)
        cup = np.clip(1 - np.interp(cup_angle_deg, centres_deg, seen_um, period=360) / RIM_UM_PER_RADIUS, 0.05, 0.97)
        view = blend(blend(disc, (250, 220, 165), (cup - cup_distance) / 0.16 + 0.5), (125, 26, 22), vessels)
        view = np.pad(view, ((8, 8), (8, 8), (0, 0)), "edge")[8 + shift[0] :, 8 + shift[1] :][:SIZE_PX, :SIZE_PX]
        view = view * (rng.normal(0.97, 0.06) - 0.25 * (x**2 + y**2) / SIZE_PX**2)[..., None]
        views.append(np.clip(view + rng.normal(0, 2.5, (SIZE_PX, SIZE_PX, 1)), 0, 255)[:, :: -1 if is_left else 1])
    return Image.fromarray(np.hstack(views).astype(np.uint8)).filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.2)))
