"""What figures share that needs no Matplotlib, which is slow to load."""

import base64

INK, BLUE, ORANGE, GREY = "#1d2733", "#1f5f99", "#c8641e", "#8a96a3"
DPI, PRINT_DPI = 120, 300


def image_uri(content: bytes, subtype: str) -> str:
    """An image as a data URI. `subtype` is what follows "image/" in its media type."""
    return f"data:image/{subtype};base64,{base64.b64encode(content).decode()}"
