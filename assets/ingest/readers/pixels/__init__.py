"""An image file as upright, 8-bit sRGB pixels, at any depth and from any colour space."""

from arcuate.assets.ingest.readers.pixels.colour import NotColour
from arcuate.assets.ingest.readers.pixels.files import read_image
from arcuate.assets.ingest.readers.pixels.monochrome import is_monochrome

__all__ = ["NotColour", "is_monochrome", "read_image"]
