from aisuite_nb.core.messages import image_part, text_part
from aisuite_nb.notebook.reports.request import as_sent, request_report
from tests.support.transcripts import Page

TOOLS = [{"type": "function", "function": {"name": "lookup", "description": "Finds <it>."}}]


def test_a_request_is_shown_as_written_and_not_as_markdown():
    prompt = "explain **{'a': 1}** <b> $x$ \\frac{1}{2}"
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": prompt}]
    report = request_report("acme:big", messages, TOOLS, {"temperature": 0.1})
    for text in (Page(report.html).text, report.text):
        assert text.startswith("Request to acme:big · 2 messages · about")
        for part in ("Be brief.", prompt, "Finds <it>.", '{"temperature": 0.1}'):
            assert part in text


def test_invisible_characters_are_named_since_the_model_will_read_them():
    report = request_report("acme:big", [{"role": "user", "content": "a\x1b[0m\U000e0041b\r\nc"}])
    for text in (Page(report.html).text, report.text):
        assert "a⟨U+001B⟩[0m⟨U+E0041⟩b" in text
        assert "U+000D" not in text


def test_earlier_messages_are_folded_and_none_is_left_out():
    messages = [{"role": "user", "content": f"<{number}>"} for number in range(20)]
    page = Page(request_report("acme:big", messages).html)
    assert "14 earlier messages user <14>" in page.seen
    assert all(f"<{number}>" in page.text for number in range(20))


def test_an_image_is_drawn_and_its_json_gives_only_its_size():
    content = [text_part("see"), image_part("image/png", "A" * 4000)]
    message = {"role": "user", "content": content, "meta": {"chips": []}}
    assert len(Page(request_report("acme:big", [message]).html).all("img")) == 1
    assert "meta" not in as_sent(message)
    assert as_sent(message)["content"][1]["image_url"]["url"].endswith("(4,000 characters)")
    assert message["content"][1] == image_part("image/png", "A" * 4000)


def test_it_shows_what_would_leave_and_says_when_it_shows_less(monkeypatch):
    known, unknown = "zq7Fake0Xw93kLm2Vb8Rt5", "sk-proj-" + "Fake0" * 6
    monkeypatch.setenv("SHOP_TOKEN", known)
    for key, is_sent in ((known, False), (unknown, True)):
        report = request_report("acme:big", [{"role": "user", "content": f"Use {key}"}])
        for shown in (report.text, report.html):
            assert "Use [redacted]" in shown and key not in shown
            assert ("is in the request" in shown) == is_sent
