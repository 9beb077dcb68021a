"""What calamine does not report of a sheet: the rows and columns that it hides, and its errors."""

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

# The codes of the binary formats
_ERRORS = {
    0: "#NULL!", 7: "#DIV/0!", 15: "#VALUE!", 23: "#REF!", 29: "#NAME?", 36: "#NUM!", 42: "#N/A",
}  # fmt: skip
# Most sheets have none of these, and to parse a large one takes seconds.
_WORTH_PARSING = re.compile(
    rb"""hidden\s*=\s*["'][1t]|t\s*=\s*["']e["']|(?:ht|width)\s*=\s*["'][0.]+["']"""
)
_TRUE = ("1", "true")
_XLSB_ROW, _XLSB_ERRORS, _XLSB_COLUMNS, _XLSB_SHEET = 0, (3, 11), 60, 156


class CellError(str):
    """The value of a formula that failed, such as #DIV/0!."""


@dataclass
class Markup:
    """Rows and columns count from 0. `values` are those that calamine loses, by row and column."""

    hidden_rows: list[range] = field(default_factory=list)
    hidden_columns: list[range] = field(default_factory=list)
    values: dict[tuple[int, int], CellError | datetime.timedelta] = field(default_factory=dict)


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
    return {
        name: (_xlsb if is_binary else _xlsx)(read(links[key]["Target"].removeprefix("xl/")))
        for key, name in sheets
        if key in links
    }


def _xlsx(xml: bytes) -> Markup:
    found, row, column, errors = Markup(), -1, -1, {}
    if not _WORTH_PARSING.search(xml):
        return found
    # A row or cell that does not give its place follows the one before.
    for tag, given, element in _elements(xml, "col", "row", "c"):
        if tag == "c":
            column = _column(given["r"]) if "r" in given else column + 1
            if given.get("t") == "e" and (error := element.findtext("{*}v")):
                errors[column] = CellError(error)
            continue
        size = given.get("ht" if tag == "row" else "width", "1")
        is_hidden = given.get("hidden") in _TRUE or float(size) == 0
        if tag == "row":
            row, column = int(given.get("r", row + 2)) - 1, -1
            found.values |= {(row, at): error for at, error in errors.items()}
            errors.clear()
            if is_hidden:
                found.hidden_rows.append(range(row, row + 1))
        elif is_hidden:
            found.hidden_columns.append(range(int(given["min"]) - 1, int(given["max"])))
    return found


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


def _xlsb(data: bytes) -> Markup:
    found, row = Markup(), 0
    for kind, body in _records(data):
        if kind == _XLSB_ROW:
            row, flags = struct.unpack_from("<I7xB", body)
            if flags & 0x10:
                found.hidden_rows.append(range(row, row + 1))
        elif kind == _XLSB_COLUMNS:
            first, last, width, flags = struct.unpack_from("<III4xH", body)
            if flags & 1 or not width:
                found.hidden_columns.append(range(first, last + 1))
        elif kind in _XLSB_ERRORS:
            column, code = struct.unpack_from("<I4xB", body)
            found.values[row, column] = _error(code)
    return found


def _xls(path: Path) -> dict[str, Markup]:
    import xlrd

    book = xlrd.open_workbook(path, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    return {
        sheet.name: Markup(
            [range(at, at + 1) for at, row in sheet.rowinfo_map.items() if row.hidden],
            [range(at, at + 1) for at, c in sheet.colinfo_map.items() if c.hidden or not c.width],
            {
                (row, column): _error(sheet.cell_value(row, column))
                for row in range(sheet.nrows)
                for column, kind in enumerate(sheet.row_types(row))
                if kind == xlrd.XL_CELL_ERROR
            },
        )
        for sheet in book.sheets()
    }


def _ods(xml: bytes) -> dict[str, Markup]:
    sheets, found = {}, Markup()
    values: dict[int, CellError | datetime.timedelta] = {}  # of the row being read
    row = column = declared = 0
    tags = ("table", "table-column", "table-row", "table-cell", "covered-table-cell")
    for tag, given, element in _elements(xml, *tags):
        times = int(given.get("number-columns-repeated") or given.get("number-rows-repeated") or 1)
        is_hidden = given.get("visibility", "visible") != "visible"
        if tag == "table":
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
            row, column, values = rows.stop, 0, {}
        else:
            if (value := _ods_value(given, element)) is not None:
                values |= dict.fromkeys(range(column, column + times), value)
            column += times
    return sheets


def _ods_value(given: dict[str, str], cell: Element) -> CellError | datetime.timedelta | None:
    if "error" in (kind for name, kind in cell.attrib.items() if name.endswith("}value-type")):
        return CellError(cell.findtext("{*}p") or "#ERROR")
    if found := re.fullmatch(r"(-?)PT(\d+)H(\d+)M([\d.]+)S", given.get("time-value", "")):
        hours, minutes, seconds = map(float, found.groups()[1:])
        length = datetime.timedelta(hours=hours, minutes=minutes, seconds=seconds)
        if found[1] or hours >= 24:  # any other may be a time of day
            return -length if found[1] else length
    return None
