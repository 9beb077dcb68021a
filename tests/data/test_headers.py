"""The header is found, or said to be in doubt, alike in a CSV file and in a sheet."""

import pytest

from aisuite_nb.data.tables import UNSURE_HEADER
from aisuite_nb.replay import entries
from tests.support.attachments import attached, write_workbook

SALES = "Region,Email,Revenue\nNorth,a@x.org,120\nSouth,b@x.org,90\n"
TABLES = [
    SALES,
    "Region,Revenue\nNorth,120\nSouth,90\n",
    "Region,Email,Revenue,Cost,Year\nNorth,a@x.org,120,3,2024\nSouth,b@x.org,90,4,2024\n",
]


@pytest.fixture(params=["a.csv", "a.xlsx"])
def told(request):
    def describe(saved, **options):
        if request.param == "a.csv":
            return attached("a.csv", saved, **options)
        write_workbook("a.xlsx", Data=[line.split(",") for line in saved.splitlines()])
        return attached("a.xlsx", **options)

    return describe


@pytest.mark.parametrize("table", [*TABLES, "Region,Team,Lead\nNorth,Red,Cy\nSouth,Blue,Di\n"])
@pytest.mark.parametrize(
    "notes",
    [
        "Report:,Monthly sales\nPrepared by:,Ann Lee\n",
        "Report:,Monthly sales\nPrepared by:,Ann Lee\n\n",
        "Acme\nDate:,2024-01-31\nBy:,Ann Lee\nIn euros\n",
        "Acme\nBy:,Ann Lee\n",
    ],
)
def test_labelled_notes_are_not_the_header(told, notes, table):
    text = told(notes + table)
    assert "2 rows × " in text
    assert text.endswith(f"All rows:\n{table.strip()}")
    assert "Ann Lee" in text


@pytest.mark.parametrize(
    "saved",
    [
        *(f"Report,Monthly sales\nPrepared by,Ann Lee\n\n{table}" for table in TABLES),
        f"Report,Monthly sales\nPrepared by,Ann Lee\n{SALES}",
        f"Report,Monthly sales\nAs of,2024-01-31\n{SALES}",
        f"Report,Monthly sales\nAs of,2024-01-31\nRows,2\n\n{SALES}",
        f"As of,2024-01-31\n{SALES}",
        f"Acme,Sales,Draft\n{TABLES[2]}",
        f"Report:,Sales,Date:,2024-01-31\n{SALES}",
        "Report,Teams\n\nRegion,Team,Lead\nNorth,Red,Cy\nSouth,Blue,Di\n",
    ],
)
def test_other_notes_are_not_the_header(told, saved):
    text = told(saved)
    assert "2 rows × " in text
    assert "All rows:\nRegion," in text


def test_hiding_a_column_under_notes_drops_no_other(told):
    text = told(f"Report:,Monthly sales\nPrepared by:,Ann Lee\n{SALES}", hide=["email"])
    assert text.endswith("All rows:\nRegion,Revenue\nNorth,120\nSouth,90")


@pytest.mark.parametrize(
    "saved",
    [
        "name,pay\nAnn,unknown\nBob,3\n",
        "name,pay\n,$\nBob,3\n",
        "name,city\nAnn,Oslo\n\nBob,Rome\nCy,Paris\n",
        "name,city,\nAnn,Oslo,new\nBob,Rome,old\n",
        "name:,pay:\nAnn,2\nBob,3\n",
        "name,text\nAnn:,Hello\nBob:,Hi\n",
        "name,2023,2024\nAnn,1500,2100\n",
        "name,2024-01-31\nAnn,15\n",
        "id,score\nA1,absent\n\nA2,absent\nA3,4\nA4,5\n",
        "0,1\n0.5,1.5\n",
        "dose,10,20\n1,2,3\n",
        "name,city\nAnn,Oslo\nname,city\nBob,Rome\n",
        "item,size\npen,2\nink,3\n\n" + SALES,
    ],
)
def test_a_first_row_that_names_the_columns_stays_the_header(told, saved):
    text = told(saved)
    assert f"All rows:\n{saved.splitlines()[0]}" in text
    assert "Above the header" not in text


@pytest.mark.parametrize(
    "saved",
    [
        "Ann,31\nBob,45\nCy,27\n",
        "1.5e-03,2e+01\n2.5e-03,3e+01\n3.5e-03,4e+01\n",
        "Ann,2019\nBob,2021\nCy,2020\n",
        "Ann,Oslo\nBob,Rome\nCy,Oslo\n",
        "A17,red\nA204,green\nA9,blue\n",
        "Ann,31 Jan\nBob,2 Jan\nCy,5 Jan\n",
        "Ann,31\nBob,unknown\nCy,27\n",
        "Name:,Ann\nCity:,Oslo\nTeam:,Red\n",
        "Ann,31,?\nBob,45,2\nCy,27,3\n",
        "31\n45\n27\n",
    ],
)
def test_a_table_with_no_header_has_all_its_rows_counted(told, saved):
    text = told(saved)
    assert "3 rows × " in text
    assert "The first row looks like data" in text
    assert text.endswith(saved.strip())
    assert "First 1 of 3 rows" in told(saved, rows=1)


def test_a_first_row_of_words_that_recur_is_not_sent_as_names():
    with pytest.raises(ValueError, match="looks like values"):
        attached("a.csv", "Ann,Oslo\nBob,Oslo\n", rows=0)


def test_a_header_that_nothing_sets_apart_is_called_a_guess(told):
    assert UNSURE_HEADER in told("Ann,London,nurse\nBob,Paris,cook\nCy,Rome,pilot\n")
    assert "guess" not in told("name,city\nBob,Paris\nCy,Rome\n") + told(SALES)


def test_a_recording_from_before_that_remark_still_matches():
    text = attached("a.csv", "Name,City\nBob,Paris\n")
    assert UNSURE_HEADER in text
    message = {"role": "user", "meta": {"chips": [{"part": 1}]}}
    fields = entries._prompt_fields(message, ["Hi", text])
    assert fields["described"].endswith("separated by ','\nAll rows:\nName,City\nBob,Paris")
