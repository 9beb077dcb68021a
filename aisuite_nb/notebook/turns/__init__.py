"""From a magic's flags and prompt to a finished turn."""
