"""Opening an image with Pillow, and turning it upright."""

from io import BytesIO

from PIL import ExifTags, Image, ImageOps

from arcuate.assets.ingest.readers.pixels import colour


def open_header(content: bytes, image_format: str) -> Image.Image:
    """An image whose size is within the limit, and whose pixels are not decoded yet."""
    image = Image.open(BytesIO(content), formats=[image_format])
    colour.check_size(*image.size)
    return image


def upright_srgb(image: Image.Image) -> Image.Image:
    return colour.to_srgb(ImageOps.exif_transpose(image), image.info.get("icc_profile"))


def turn_upright(image: Image.Image, orientation: int | None) -> Image.Image:
    """The image, turned or mirrored as this EXIF orientation asks."""
    image.getexif()[ExifTags.Base.Orientation] = orientation or 1
    return ImageOps.exif_transpose(image)
