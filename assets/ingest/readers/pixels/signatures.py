"""The bytes that each image format starts with."""

JPEG_START = b"\xff\xd8\xff"  # JPEG-LS too
JPEG_2000_START = b"\xff\x4f\xff\x51"
STREAM_STARTS = (JPEG_START, JPEG_2000_START, b"\0\0\0\x0cjP  ")
BMP_START = b"BM"
PNG_START = b"\x89PNG"
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
BARE_DICOM_STARTS = (b"\x02\0", b"\x08\0", b"\0\x08")  # the first tag's group, where the preamble is left out
