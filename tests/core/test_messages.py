from aisuite_nb.core.messages import as_messages, image_part


def test_a_bare_image_url_takes_the_usual_form_in_our_copy():
    part = {"type": "image_url", "image_url": "data:image/png;base64,cG5n"}
    [message] = as_messages({"role": "user", "content": [part]})
    assert message["content"] == [image_part("image/png", "cG5n")]
    assert isinstance(part["image_url"], str)
