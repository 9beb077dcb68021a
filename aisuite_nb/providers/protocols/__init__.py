"""The wire protocols. Each module has `encode(request, endpoint) -> Post` and a `Reader`."""
