"""Marking a finished figure as out of date, on the picture itself, since a figure's file travels alone."""

import base64
import io
from typing import Any

from PIL import Image, ImageColor, ImageDraw
from PIL.PngImagePlugin import PngInfo
from pypdf import PageObject, PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject

from arcuate.assets.core.schema import Row
from arcuate.assets.evaluation.pictures import DPI, ORANGE, image_uri

WORDS = "OUT OF DATE"
SIZE_PT, MARGIN_PT, POINTS_AN_INCH = 9, 3, 72
WIDTH_PT, HEIGHT_PT = 72, SIZE_PT + MARGIN_PT  # of the label


def marked(figure: Row) -> Row:
    """A row of a table of figures, with the words in the top left corner of each of its formats."""
    encoded = figure["uri"].partition(",")[2]
    picture = Image.open(io.BytesIO(base64.b64decode(encoded)))
    _mark_picture(picture)
    (properties := PngInfo()).add_text("Description", picture.info.get("Description", ""))
    picture.save(png := io.BytesIO(), "png", pnginfo=properties)
    found = figure | {"uri": image_uri(png.getvalue(), "png")}
    if not figure["svg"]:  # format 1 kept only the PNG
        return found
    return found | {"svg": _marked_svg(figure["svg"]), "pdf": _marked_pdf(figure["pdf"])}


def _mark_picture(picture: Image.Image) -> None:
    draw, px_a_point = ImageDraw.Draw(picture), DPI / POINTS_AN_INCH
    draw.rectangle((0, 0, WIDTH_PT * px_a_point, HEIGHT_PT * px_a_point), "white")
    draw.text((MARGIN_PT * px_a_point, 0), WORDS, ORANGE, font_size=SIZE_PT * px_a_point, stroke_width=0.4)


def _marked_svg(svg: bytes) -> bytes:
    style = f"font: bold {SIZE_PT}px sans-serif; fill: {ORANGE}; stroke: white; stroke-width: 4; paint-order: stroke"
    return svg.replace(b"</svg>", f'<text x="{MARGIN_PT}" y="{SIZE_PT}" style="{style}">{WORDS}</text></svg>'.encode())


def _pdf_label() -> PageObject:
    """In one of the fonts that every PDF reader has."""

    def named(**entries: Any) -> DictionaryObject:
        return DictionaryObject({NameObject(f"/{name}"): value for name, value in entries.items()})

    label = PageObject.create_blank_page(width=WIDTH_PT, height=HEIGHT_PT)
    font = named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica-Bold"))
    colour = " ".join(f"{level / 255:.3f}" for level in ImageColor.getrgb(ORANGE))
    backdrop = f"1 1 1 rg 0 0 {WIDTH_PT} {HEIGHT_PT} re f"
    words = f"{colour} rg BT /Label {SIZE_PT} Tf {MARGIN_PT} {MARGIN_PT} Td ({WORDS}) Tj ET"
    (drawing := ContentStream(None, None)).set_data(f"{backdrop} {words}".encode())
    label.update(named(Resources=named(Font=named(Label=font)), Contents=drawing))
    return label


def _marked_pdf(pdf: bytes) -> bytes:
    document = PdfWriter(io.BytesIO(pdf))
    page = document.pages[0]
    page.merge_translated_page(_pdf_label(), 0, page.mediabox.height - HEIGHT_PT)
    document.write(out := io.BytesIO())
    return out.getvalue()
