import shutil

import pytest

from tests.data.test_workbooks import SAVED, STAFF
from tests.support.attachments import attached, collect, write_workbook


def test_a_size_of_zero_hides_also_as_openpyxl_saves_it():
    book = write_workbook("a.xlsx", Staff=STAFF)
    book["Staff"].row_dimensions[2].height = 0
    book["Staff"].column_dimensions["B"].width = 0.01  # it saves nothing of a width of 0
    book["Staff"].row_dimensions[3].height = 0.1
    book.save("a.xlsx")
    assert attached("a.xlsx").endswith("All rows:\nname,pay\nCy,7")


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods"])
def test_a_cell_that_its_format_blanks_is_left_out_and_named(suffix):
    name = shutil.copy(SAVED / f"blanking.{suffix}", ".")  # B2 and C3 have the format ;;;
    text = attached(name)
    assert text.endswith("Ann,,5\nBob,b@x.org,\nCy,c@x.org,7")
    assert "2 cells (B2, C3)" in text
    assert collect("", [], files=[name])[0].label.endswith("without what it hides")


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        (";;", ",,,word"), ('"";"";"";""', ",,,"), ("**;**;**;**", ",,,"), ("0;;0;@", "5,,0,word"),
        ("0;-0;;@", "5,-5,0,word"), ('0";;;"', "5,-5,0,word"), ("[Red]0.0", "5,-5,0,word"),
    ],
)  # fmt: skip
def test_a_format_hides_the_values_for_which_it_has_a_blank_section(code, shown):
    book = write_workbook("a.xlsx", Sheet=[list("kabcd"), [1, 5, -5, 0, "word"]])
    for cell in book["Sheet"][2][1:]:
        cell.number_format = code
    book.save("a.xlsx")
    assert attached("a.xlsx").endswith(f"\n1,{shown}")


def test_a_blanked_name_does_not_let_a_hidden_column_out():
    book = write_workbook("a.xlsx", Staff=STAFF)
    book["Staff"]["B1"].number_format = ";;;"
    book.save("a.xlsx")
    assert "x.org" not in attached("a.xlsx", hide=["email"])
