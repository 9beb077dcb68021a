"""What a model is sent for a variable or a file."""

from pathlib import Path

from aisuite_nb.data.attachments import collect_attachments
from aisuite_nb.privacy.columns import HiddenColumns
from aisuite_nb.privacy.policy import Policy


def policy(rows=None, hide=(), default_hidden=()):
    return Policy(rows, HiddenColumns(hide, default_hidden))


def collect(prompt, namespaces, *, files=(), next_word="", **limits):
    return collect_attachments(
        prompt, namespaces, policy(**limits), files=files, next_word=next_word
    )


def sent(prompt, variables, **options):
    found = collect(prompt, [variables], **options)
    return "\n".join(part.get("text", "") for each in found for part in each.parts)


def described(value, **options):
    return sent("see @x", {"x": value}, **options)


def attached(name, content=None, **options):
    if content is not None:
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return sent("see this", {}, files=[name], **options)


def write_workbook(name, **sheets):
    import openpyxl

    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(name)
    return book


def write_pdf(name, *pages):
    """Each page is a list of lines, and each line a list of cells."""
    import matplotlib
    from matplotlib.backends.backend_pdf import PdfPages
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"pdf.fonttype": 42}), PdfPages(name) as pdf:
        for lines in pages:
            figure = Figure(figsize=(8, 11))
            for row, cells in enumerate(lines):
                for column, cell in enumerate(cells):
                    figure.text(0.1 + column * 0.2, 0.9 - row * 0.03, cell)
            pdf.savefig(figure)
