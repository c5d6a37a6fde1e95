import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from arcuate.ml.fundus import field_of_view
from arcuate.ml.fundus.framing import FLAGS, Box, Framing, UnclearStereo, frame
from benchmarks import fundus_pictures as samples
from benchmarks.fundus_pictures import (
    OTHER_CROPS,
    OTHER_WHOLES,
    SPOILINGS,
    side_by_side,
    simulated_crop,
    simulated_whole,
)
from tests.support import EDGE, needs_data, picture

SIMULATED_HALVES = (Box(0, 0, 256, 256), Box(256, 0, 512, 256))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def all_of(image):
    return (Box(0, 0, *image.size),)


# A narrower field is told partly by its vessels' width, which the simulator does not copy. It is tested on real ones.
@pytest.mark.parametrize("change", [name for name in OTHER_WHOLES if name != "30° field"])
@pytest.mark.parametrize("seed", [100, 101])
def test_the_disc_and_the_eye_are_found_in_a_whole_photograph(change, seed, rng):
    photo = OTHER_WHOLES[change](simulated_whole(seed), rng)
    found = frame(photo.image, None)
    (box,) = found.boxes
    assert (found.is_whole, found.flags, found.eye) == (True, (), photo.eye)
    assert photo.miss(box) < 0.07
    assert box.height == pytest.approx(photo.crop_px, rel=0.2 if change.startswith("no border") else 0.02)


def test_the_field_is_measured_where_the_frame_cuts_it():
    image = simulated_whole(100).cut(-0.2, 0.12, 1.1, 0.88, samples.WHITE).image
    assert field_of_view.find(image, *all_of(image)) == pytest.approx((633.5, 343.5, 452.5, 1), abs=3)


def test_a_stretched_picture_has_a_box_as_stretched():
    image = simulated_whole(100).image
    (box,) = frame(image.resize((round(1.25 * image.width), image.height)), False).boxes
    assert box.width / box.height == pytest.approx(1.25, rel=0.02)


@pytest.mark.parametrize("disc_place", [(0.0, 0.0), (-0.15, 0.0)])
@pytest.mark.parametrize("seed", [100, 101])
def test_the_eye_does_not_follow_the_disc_s_side_of_the_picture(seed, disc_place):
    photo = simulated_whole(seed, disc_place)
    assert frame(photo.image, None).eye == photo.eye


def test_a_symmetrical_fundus_tells_no_eye():
    pixels = np.array(simulated_whole(100, (0.0, 0.0)).image)
    half = pixels.shape[1] // 2
    pixels[:, -half:] = pixels[:, :half][:, ::-1]
    found = frame(Image.fromarray(pixels), None)
    assert (found.is_whole, found.flags, found.eye) == (True, (), None)


@pytest.mark.parametrize("change", OTHER_CROPS)
def test_a_disc_crop_keeps_the_whole_picture(change, rng):
    for seed in range(100, 104):
        image = OTHER_CROPS[change](simulated_crop(seed), rng).image
        assert frame(image, None) == Framing(all_of(image), is_whole=False, flags=(), eye=None)


@pytest.mark.parametrize("stereo", [True, None])
def test_the_simulator_s_pairs_are_halved_and_not_flagged(stereo):
    for seed in range(100, 120):
        assert frame(samples.simulated_pair(seed), stereo) == Framing(SIMULATED_HALVES, False, (), None)


@pytest.mark.parametrize("seed", [17, 64, 97])
def test_a_small_bright_cup_is_not_taken_for_the_disc_of_a_whole_photograph(seed):
    assert frame(samples.simulated_pair(seed), True).boxes == SIMULATED_HALVES


def test_the_edge_registry_s_pictures_keep_their_boxes():
    for path in sorted((EDGE / "exports/photos/img").glob("*.png")):
        image = Image.open(path).convert("RGB")
        assert frame(image, True).boxes == SIMULATED_HALVES
        assert frame(image, False).boxes == all_of(image)


def test_an_odd_middle_column_is_left_out():
    assert frame(samples.simulated_pair(100).resize((513, 256)), True).boxes == ((0, 0, 256, 256), (257, 0, 513, 256))


@pytest.mark.parametrize("view_width", [0.75, 0.66])
def test_a_pair_of_portrait_views_is_recognised(view_width, rng):
    crop = simulated_crop(100)
    image = side_by_side(*(one.around_disc(view_width, 1).image for one in (crop, samples.other_view(crop, rng))))
    half = image.width // 2
    assert frame(image, None).boxes == ((0, 0, half, 256), (half, 0, 2 * half, 256))


@pytest.mark.parametrize("stereo", [True, None])
def test_a_pair_of_whole_photographs_has_a_box_in_each_half(stereo, rng):
    photo = simulated_whole(101)
    found = frame(side_by_side(photo.image, samples.other_view(photo, rng).image), stereo)
    left, right = found.boxes
    assert (found.is_whole, found.eye) == (True, "OS")
    assert photo.miss(left) < 0.07
    assert photo._replace(x_px=photo.x_px + photo.image.width).miss(right) < 0.12


def test_one_round_field_is_one_view_whatever_the_setting():
    image = simulated_whole(100).cut(-0.25, 0, 1.25, 1).image
    assert len(frame(image, True).boxes) == 1
    assert frame(image, True) == frame(image, None) == frame(image, False)


def test_a_wide_crop_of_one_disc_is_one_view():
    image = simulated_whole(100).around_disc(1.5, 1).image
    assert frame(image, None).boxes == all_of(image)


def test_a_wide_picture_is_unclear_if_it_is_featureless_or_of_two_eyes():
    two_eyes = (side_by_side(one(100).image, one(101).image) for one in (simulated_crop, simulated_whole))
    for image in (Image.new("RGB", (600, 300), (150, 70, 40)), picture(1, 128, 64), *two_eyes):
        with pytest.raises(UnclearStereo):
            frame(image, None)


@pytest.mark.parametrize("name", SPOILINGS)
def test_a_spoiled_picture_is_flagged(name, rng):
    flag, change, _, needs_whole = SPOILINGS[name]
    for photo in [simulated_whole(100)] + [simulated_crop(100)] * (not needs_whole):
        assert flag in frame(change(photo, rng).image, False).flags


def test_one_spoiled_view_flags_its_pair(rng):
    crop = simulated_crop(100)
    image = side_by_side(crop.image, SPOILINGS["Gaussian blur"].change(crop, rng).image)
    assert frame(image, True).flags == ("blurred",)


def test_a_field_without_a_disc_still_has_a_box_of_the_usual_size(rng):
    image = SPOILINGS["field without the disc"].change(simulated_whole(100), rng).image
    found = frame(image, None)
    assert (found.is_whole, "no_disc" in found.flags, found.eye) == (True, True, None)
    assert found.boxes[0].width == pytest.approx(0.283 * image.width, rel=0.02)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [(2, 1), (2, 2), (3, 7), (2, 900), (900, 1), (64, 64), (333, 130), (300, 300)])
def test_any_picture_is_framed(size, rng):
    noise = rng.integers(0, 256, (*size[::-1], 3), np.uint8)
    flat = [Image.new("RGB", size, colour) for colour in ("black", "white", "red")]
    for image in (*flat, Image.fromarray(noise), Image.fromarray(255 * (noise > 250).astype(np.uint8))):
        single, pair = frame(image, False), frame(image, True)
        assert single.boxes == all_of(image)
        assert [box.width for box in pair.boxes] == [size[0] // 2] * 2
        assert {"no_disc"} <= set(single.flags) <= set(FLAGS)


def test_threads_agree():
    images = [simulated_whole(100).image, samples.simulated_pair(100)] * 3
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(frame, images, itertools.repeat(None))) == [frame(image, None) for image in images]


@needs_data
def test_real_whole_photographs_of_held_out_patients():
    photos = [photo for photo in samples.wholes(least_px=500) if photo.is_held_out][::3]
    results = [(photo, frame(photo.image, None)) for photo in photos]
    misses = [photo.miss(found.boxes[0]) for photo, found in results]
    assert max(misses) < 0.25
    assert np.mean(misses) < 0.05
    assert all(found.eye in (photo.eye, None) for photo, found in results)
    assert np.mean([found.eye is not None for _, found in results]) > 0.9


@needs_data
def test_a_narrower_field_has_a_larger_box(rng):
    photos = [OTHER_WHOLES["30° field"](photo, rng) for photo in samples.wholes(least_px=500, every=10)]
    misfits = [frame(photo.image, None).boxes[0].width / photo.crop_px - 1 for photo in photos]
    assert np.median(np.abs(misfits)) < 0.12  # by the field alone it would be 0.35


@needs_data
def test_real_disc_crops_keep_their_boxes_and_are_seldom_flagged():
    results = [(crop.image, frame(crop.image, None)) for crop in samples.crops(every=6)]
    assert all(found.boxes == all_of(image) for image, found in results)
    assert np.mean([bool(found.flags) for _, found in results]) <= 0.05
