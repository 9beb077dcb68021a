"""Tells our own words from the user's, where both share a message.

A recording leaves ours out, so that a release can change them.
"""

_phrases: set[str] = set()


def own(phrase: str) -> str:
    """Mark `phrase` as ours, and return it. It must be sent on lines of its own."""
    _phrases.add(phrase)
    return phrase


def split_own(text: str) -> tuple[str, list[str]]:
    """`text` without the lines that are our phrases, and those phrases."""
    found, rest = [], f"\n{text}\n"
    # The longest first, since one phrase may hold another.
    for phrase in sorted((p for p in list(_phrases) if p and p in text), key=len, reverse=True):
        if f"\n{phrase}\n" in rest:
            found.append(phrase)
        while f"\n{phrase}\n" in rest:  # neighbours share a line end
            rest = rest.replace(f"\n{phrase}\n", "\n\n")
    return (rest.strip() if found else text), found
