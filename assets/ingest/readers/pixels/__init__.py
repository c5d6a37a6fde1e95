"""An image file as upright, 8-bit sRGB pixels, at any depth and from any colour space."""

from arcuate.assets.ingest.readers.pixels.colour import NotColour
from arcuate.assets.ingest.readers.pixels.files import is_monochrome, read_image

__all__ = ["NotColour", "is_monochrome", "read_image"]
