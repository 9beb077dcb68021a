from aisuite_nb.core.hosts import is_loopback


def test_this_machine_has_many_names():
    assert all(map(is_loopback, ["localhost", "app.localhost", "127.0.0.2", "::1", "0.0.0.0"]))
    assert not any(map(is_loopback, ["", "localhost.example.org", "10.0.0.1"]))
