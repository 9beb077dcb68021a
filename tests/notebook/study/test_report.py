from aisuite_nb import errors
from tests.support.studies import model, numbers, parity, study


def test_the_report_has_a_plot_a_confusion_matrix_and_the_disagreements_with_transcripts():
    hostile = "<img src=x onerror=alert(1)>"
    poor = model(
        lambda n: {1: hostile, 2: errors.ContextOverflowError(hostile)}.get(n) or parity(n)
    )[0]
    found = study(numbers(6), models={"good": model()[0], f"$ {hostile} $": poor})
    page = found._repr_html_()
    for words in ("data:image/png", "Confusion", "disagree", "2 inputs", "Parity of n=1", "Errors"):
        assert words in page
    assert "Parity of n=3" not in page
    assert "<img src=x" not in page
    assert hostile in found.transcript(3).text


def test_a_large_study_draws_a_bounded_report():
    found = study(numbers(400), models=[model()[0], model(lambda _: "odd", "poor")[0]])
    assert "200 inputs" in (page := found._repr_html_())
    assert page.count("<details") <= 12 * 3
