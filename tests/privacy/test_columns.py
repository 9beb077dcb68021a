import pytest

from aisuite_nb.data.kinds import is_a
from aisuite_nb.privacy.columns import HiddenColumns


def test_a_library_that_is_not_loaded_has_no_instances():
    assert not is_a(1, "not_loaded", "int")
    assert is_a(True, "builtins", "str", "int")


@pytest.mark.parametrize(
    "label",
    [
        "ssn",
        " SSN ",
        "\ufeffssn",
        "ssn.1",
        "a.ssn",
        ("ssn", "max"),
        "ssn_y",
        "workSSN",
        "SSNs",
        "ＳＳＮ",
    ],
)
def test_a_name_hides_its_other_spellings(label):
    assert label in HiddenColumns(["Ssn"])
    assert "lessons" not in HiddenColumns(["Ssn"])


@pytest.mark.parametrize(
    ("default_hidden", "columns", "words"),
    [
        ([], ["id", "emial"], "Did you mean 'emial'"),
        ([], ["id"], "The columns are: 'id'"),
        (["email"], ["mail"], "Did you mean 'mail'"),
    ],
)
def test_a_name_that_hides_nothing_is_refused(default_hidden, columns, words):
    hidden = HiddenColumns(["email"], default_hidden)
    assert not any(column in hidden for column in columns)
    with pytest.raises(ValueError, match=words):
        hidden.check()


def test_a_default_need_not_match():
    hidden = HiddenColumns(["email"], ["email"])
    assert "id" not in hidden
    hidden.check()


def test_a_short_name_does_not_hide_words_that_only_contain_its_letters():
    hidden = HiddenColumns(["age", "id", "ssn"])
    assert not hidden.matches_any(["wage", "average", "paid", "width", "className"])
    assert all(label in hidden for label in ["Age (years)", "userId", "customer_id"])
