"""What calamine does not report of a sheet: what it hides, and its errors."""

import datetime
import io
import posixpath
import re
import struct
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from .number_formats import may_hide

# The codes of the binary formats
_ERRORS = {
    0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!", 42: "#N/A",
}  # fmt: skip
# Most sheets have none of these, and to parse a large one takes seconds.
_WORTH_PARSING = re.compile(
    rb"""hidden\s*=\s*["'][1t]|t\s*=\s*["']e["']|\b(?:ht|width)\s*=\s*["'][0.]"""
    rb"|<(?:\w+:)?(?:row|col)\s(?![^>]*\b(?:ht|width)\s*=)[^>]*custom[HW]"
)
# Nothing can be read in less. A height is in points, and a width in characters.
_MIN_HEIGHT, _MIN_WIDTH = 1.0, 0.5
# The binary formats count in these parts of a point and of a character.
_PER_POINT, _PER_CHARACTER = 20, 256
_NO_LENGTH = re.compile(r"0(\.0+|\.00\d+)?[a-z]+")
_TRUE = ("1", "true")
_XLSB_ROW, _XLSB_ERRORS, _XLSB_COLUMNS, _XLSB_SHEET = 0, (3, 11), 60, 156
_XLSB_CELLS, _XLSB_FORMAT, _XLSB_STYLE, _XLSB_CELL_STYLES = range(2, 12), 44, 47, 617


class CellError(str):
    """The value of a formula that failed, such as #DIV/0!."""


@dataclass
class Markup:
    """Rows and columns count from 0. `values` are those that calamine loses, by row and column.
    `formats` are the number formats that may hide a cell's value."""

    hidden_rows: list[range] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    values: dict[tuple[int, int], CellError | datetime.timedelta] = field(default_factory=dict)
    formats: dict[tuple[int, int], str] = field(default_factory=dict)


def read_markup(path: Path) -> dict[str, Markup]:
    """By the name of each sheet. Raises RuntimeError for a damaged file."""
    try:
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                return _xls(path)
        with zipfile.ZipFile(path) as package:
            if "content.xml" in package.namelist():
                return _ods(package.read("content.xml"))
            return _excel(package)
    except ImportError:
        raise ValueError(
            'reading it needs xlrd. Run %pip install "aisuite-nb[excel]" and try again.'
        ) from None
    except Exception as error:  # a damaged file can fail anywhere in a parser
        raise RuntimeError(f"what it hides cannot be read: {error}") from None


def _elements(xml: bytes, *tags: str) -> Iterator[tuple[str, dict[str, str], Element]]:
    """Each element of those tags as it ends, with its attributes, and without their namespaces."""
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if (tag := element.tag.rpartition("}")[2]) in tags:
            yield tag, {k.rpartition("}")[2]: v for k, v in element.attrib.items()}, element
            element.clear()


def _excel(package: zipfile.ZipFile) -> dict[str, Markup]:
    parts = {name.lower().replace("\\", "/"): name for name in package.namelist()}

    def read(name: str) -> bytes:
        return package.read(parts[posixpath.normpath(posixpath.join("/xl", name))[1:].lower()])

    is_binary = "xl/workbook.bin" in parts
    book = "workbook.bin" if is_binary else "workbook.xml"
    links = {
        link["Id"]: link for _, link, _ in _elements(read(f"_rels/{book}.rels"), "Relationship")
    }
    if is_binary:
        sheets = [_xlsb_names(body) for kind, body in _records(read(book)) if kind == _XLSB_SHEET]
    else:
        sheets = [
            (each.get("id", ""), each["name"]) for _, each, _ in _elements(read(book), "sheet")
        ]
    read_sheet, read_formats = (_xlsb, _xlsb_formats) if is_binary else (_xlsx, _xlsx_formats)
    styles = [link["Target"] for link in links.values() if link["Type"].endswith("/styles")]
    formats = read_formats(read(styles[0].removeprefix("xl/"))) if styles else []
    hiding = {style: code for style, code in enumerate(formats) if may_hide(code)}
    return {
        name: read_sheet(read(links[key]["Target"].removeprefix("xl/")), hiding)
        for key, name in sheets
        if key in links
    }


def _xlsx_formats(xml: bytes) -> list[str]:
    """The number format of each style of cell. It is empty for a built-in one."""
    styles = ElementTree.fromstring(xml)
    codes = {
        each.get("numFmtId"): each.get("formatCode", "") for each in styles.findall("{*}numFmts/*")
    }
    return [codes.get(each.get("numFmtId"), "") for each in styles.findall("{*}cellXfs/{*}xf")]


def _xlsx(xml: bytes, hiding: dict[int, str]) -> Markup:
    found, row, column, errors, formats = Markup(), -1, -1, {}, {}
    if not hiding and not _WORTH_PARSING.search(xml):
        return found
    # A row or cell that does not give its place follows the one before.
    for tag, given, element in _elements(xml, "col", "row", "c"):
        if tag == "c":
            column = _column(given["r"]) if "r" in given else column + 1
            if given.get("t") == "e" and (error := element.findtext("{*}v")):
                errors[column] = CellError(error)
            if code := hiding.get(int(given.get("s", 0))):
                formats[column] = code
            continue
        is_hidden = given.get("hidden") in _TRUE or _has_no_size(tag, given)
        if tag == "row":
            row, column = int(given.get("r", row + 2)) - 1, -1
            found.values |= {(row, at): error for at, error in errors.items()}
            found.formats |= {(row, at): code for at, code in formats.items()}
            errors.clear()
            formats.clear()
            if is_hidden:
                found.hidden_rows.append(range(row, row + 1))
        elif is_hidden:
            found.hidden_columns.append(range(int(given["min"]) - 1, int(given["max"])))
    return found


def _has_no_size(tag: str, given: dict[str, str]) -> bool:
    if tag == "row":
        size, is_custom, least = given.get("ht"), given.get("customHeight"), _MIN_HEIGHT
    else:
        size, is_custom, least = given.get("width"), given.get("customWidth"), _MIN_WIDTH
    # openpyxl saves a size of 0 as a custom size with no number.
    return is_custom in _TRUE if size is None else float(size) < least


def _column(reference: str) -> int:
    letters = reference.rstrip("0123456789").upper()
    return sum((ord(letter) - 64) * 26**at for at, letter in enumerate(letters[::-1])) - 1


def _error(code: int) -> CellError:
    return CellError(_ERRORS.get(code, "#ERROR"))


def _records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The kind and body of each record of an .xlsb part."""
    file = io.BytesIO(data)

    def number() -> int:  # seven bits to a byte, and the eighth says that more follow
        byte = file.read(1)[0]
        return byte if byte < 128 else byte - 128 + 128 * number()

    while file.tell() < len(data):
        yield number(), file.read(number())


def _xlsb_names(body: bytes) -> tuple[str, str]:
    """A sheet's key among the links, and its name. Each is its length, and then UTF-16."""
    end = 12 + 2 * int.from_bytes(body[8:12], "little")
    return body[12:end].decode("utf-16-le"), body[end + 4 :].decode("utf-16-le")


def _xlsb_formats(data: bytes) -> list[str]:
    codes, formats = {}, list[str]()
    for kind, body in _records(data):
        if kind == _XLSB_FORMAT:
            codes[body[:2]] = body[6:].decode("utf-16-le")
        elif kind == _XLSB_CELL_STYLES:  # those before it are named styles
            formats.clear()
        elif kind == _XLSB_STYLE:
            formats.append(codes.get(body[2:4], ""))
    return formats


def _xlsb(data: bytes, hiding: dict[int, str]) -> Markup:
    found, row = Markup(), 0
    for kind, body in _records(data):
        if kind in _XLSB_CELLS and (style := int.from_bytes(body[4:7], "little")) in hiding:
            found.formats[row, int.from_bytes(body[:4], "little")] = hiding[style]
        if kind == _XLSB_ROW:
            row, height, flags = struct.unpack_from("<I4xHxB", body)
            is_custom = flags & 0x20
            if flags & 0x10 or (is_custom and height < _MIN_HEIGHT * _PER_POINT):
                found.hidden_rows.append(range(row, row + 1))
        elif kind == _XLSB_COLUMNS:
            first, last, width, flags = struct.unpack_from("<III4xH", body)
            if flags & 1 or width < _MIN_WIDTH * _PER_CHARACTER:
                found.hidden_columns.append(range(first, last + 1))
        elif kind in _XLSB_ERRORS:
            column, code = struct.unpack_from("<I4xB", body)
            found.values[row, column] = _error(code)
    return found


def _xls(path: Path) -> dict[str, Markup]:
    import xlrd

    book = xlrd.open_workbook(path, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    codes = {key: each.format_str or "" for key, each in book.format_map.items()}
    formats = (codes.get(style.format_key, "") for style in book.xf_list)
    hiding = {style: code for style, code in enumerate(formats) if may_hide(code)}
    sheets = {}
    for sheet in book.sheets():
        found = sheets[sheet.name] = Markup()
        for at, row in sheet.rowinfo_map.items():
            if row.hidden or (row.height_mismatch and row.height < _MIN_HEIGHT * _PER_POINT):
                found.hidden_rows.append(range(at, at + 1))
        for at, column in sheet.colinfo_map.items():
            if column.hidden or column.width < _MIN_WIDTH * _PER_CHARACTER:
                found.hidden_columns.append(range(at, at + 1))
        for row in range(sheet.nrows):
            for column, kind in enumerate(sheet.row_types(row)):
                if kind == xlrd.XL_CELL_ERROR:
                    found.values[row, column] = _error(sheet.cell_value(row, column))
                if hiding and (code := hiding.get(sheet.cell_xf_index(row, column))):
                    found.formats[row, column] = code
    return sheets


def _ods(xml: bytes) -> dict[str, Markup]:
    sheets, found = {}, Markup()
    values: dict[int, CellError | datetime.timedelta] = {}  # of the row being read
    blanked: list[int] = []  # likewise
    sizeless = set()  # the styles of rows and columns that have no size
    row = column = declared = 0
    tags = ("style", "table", "table-column", "table-row", "table-cell", "covered-table-cell")
    for tag, given, element in _elements(xml, *tags):
        times = int(given.get("number-columns-repeated") or given.get("number-rows-repeated") or 1)
        is_hidden = (
            given.get("visibility", "visible") != "visible" or given.get("style-name") in sizeless
        )
        if tag == "style":
            sizes = (
                size
                for part in element
                for name, size in part.items()
                if name.endswith(("}row-height", "}column-width"))
            )
            if any(map(_NO_LENGTH.fullmatch, sizes)):
                sizeless.add(given["name"])
        elif tag == "table":
            sheets[given.get("name", "")], found, row, declared = found, Markup(), 0, 0
        elif tag == "table-column":
            if is_hidden:
                found.hidden_columns.append(range(declared, declared + times))
            declared += times
        elif tag == "table-row":
            rows = range(row, row + times)
            if is_hidden:
                found.hidden_rows.append(rows)
            found.values |= {(number, at): e for at, e in values.items() for number in rows}
            found.formats |= {(number, at): ";;;" for at in blanked for number in rows}
            row, column, values, blanked = rows.stop, 0, {}, []
        else:
            if (value := _ods_value(given, element)) is not None:
                values |= dict.fromkeys(range(column, column + times), value)
            if _shows_nothing(given, element):
                blanked += range(column, column + times)
            column += times
    return sheets


def _shows_nothing(given: dict[str, str], cell: Element) -> bool:
    """OpenDocument keeps beside a cell's value the text that its format makes of it."""
    shown = ["".join(line.itertext()) for line in cell.findall("{*}p")]
    has_value = "value-type" in given and given.get("value") != "0"
    return has_value and bool(shown) and not "".join(shown).strip(" *")


def _ods_value(given: dict[str, str], cell: Element) -> CellError | datetime.timedelta | None:
    if "error" in (kind for name, kind in cell.attrib.items() if name.endswith("}value-type")):
        return CellError(cell.findtext("{*}p") or "#ERROR")
    if found := re.fullmatch(r"(-?)PT(\d+)H(\d+)M([\d.]+)S", given.get("time-value", "")):
        hours, minutes, seconds = map(float, found.groups()[1:])
        length = datetime.timedelta(hours=hours, minutes=minutes, seconds=seconds)
        if found[1] or hours >= 24:  # any other may be a time of day
            return -length if found[1] else length
    return None
