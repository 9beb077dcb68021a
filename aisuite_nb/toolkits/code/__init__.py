"""Running a model's Python, in this process or in one of its own."""
