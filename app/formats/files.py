"""Opens a file and hands it to the reader of its format, which its content decides."""

import re

from bs4 import UnicodeDammit

from app.errors import InvalidInputError
from app.formats.columns import Wanted
from app.formats.delimited import read_delimited
from app.formats.json_lines import read_json_lines
from app.formats.parquet import read_parquet
from app.formats.sheet import Sheet, Source
from app.formats.unpacking import gunzip
from app.formats.xml_feed import XML, read_xml_feed

WINDOWS_ENCODING = "windows-1252"
# A note above the first object is still a bad row, but is reported as one.
_JSON_OBJECT = re.compile(rb'((#|//|```).*\n)*\s*\{\s*"')
_ZIP_AND_XLS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_sheet(source: Source, wanted: Wanted) -> Sheet:
    content = _read_bytes(source)
    if content.startswith(b"PAR1"):
        return read_parquet(source, content, wanted)
    if content.startswith(_ZIP_AND_XLS):
        raise InvalidInputError(
            f"{source.path} is a workbook or a zip archive. Save it as CSV, or unpack it."
        )
    if XML.match(content):
        return read_xml_feed(source, content, wanted)
    content, encoding = _as_utf8(source, content)
    if not re.search(rb"\S", content):
        raise InvalidInputError(f"{source.path} is empty. Export it again.")
    if re.match(rb'\s*\[\s*[{"\d\]]', content):
        raise InvalidInputError(
            f"{source.path} is a JSON array. Save it as JSON Lines, one object a line."
        )
    read = read_json_lines if _JSON_OBJECT.match(content) else read_delimited
    sheet = read(source, content, wanted)
    sheet.encoding = encoding
    return sheet


def _read_bytes(source: Source) -> bytes:
    try:
        content = source.path.read_bytes()
    except OSError as error:
        raise InvalidInputError(f"{source.path}: {error.strerror}. Check the path.") from None
    return gunzip(source, content) if content.startswith(b"\x1f\x8b") else content


def _as_utf8(source: Source, content: bytes) -> tuple[bytes, str]:
    """The text in UTF-8, and the encoding that it was in."""
    given = source.options.encoding
    if not content or (content.isascii() and not given):
        return content, "utf-8"  # Spares a large file two copies.
    encodings = [given] if given else ["utf-8", WINDOWS_ENCODING]
    decoded = UnicodeDammit(content, user_encodings=encodings)
    text, encoding = decoded.unicode_markup, decoded.original_encoding or ""
    # Past a byte-order mark and the encodings named, the library is only guessing.
    expected = (
        encoding in map(str.lower, encodings) or decoded.detector.sniffed_encoding == encoding
    )
    if text is None or not expected or decoded.contains_replacement_characters:
        raise InvalidInputError(
            f"{source.path} is not text in {' or '.join(encodings)}. "
            f"Save it as UTF-8{source.or_pass('its encoding with --encoding')}."
        )
    return text.encode(errors="replace"), encoding
