"""Reports about a thread, its requests and its set-up, as HTML and as plain text."""
