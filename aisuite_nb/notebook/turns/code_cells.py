"""The code in an answer, put into a new cell for the user to read and run."""

import ast
from difflib import SequenceMatcher

from ...analysis import facts_of, statements
from ...core.messages import text_part
from ...data.attachments import Attachment

CODE_REQUEST = Attachment(
    "asked for code",
    [text_part("Answer with the code for one notebook cell, in a single ```python block.")],
)
_COMPARED = 3000  # characters
_UNLIKE, _NEARLY_THE_SAME = 0.4, 0.85
_PYTHON = {"python", "python3", "py", "ipython", "ipython3"}


def code_of(answer: str, asked: str = "") -> str:
    """The answer's Python, without blocks that only quote the code which it corrects. `asked` is
    what the model was shown. Empty if the answer has no code."""
    blocks = _without_quotes(_blocks(answer), asked)
    kept = (b for n, b in enumerate(blocks) if not any(_corrects(x, b) for x in blocks[n + 1 :]))
    return "\n\n".join(kept)


def fix_in(answer: str, broken: str) -> str:
    """The block that is most like the `broken` cell, which a tip beside the fix is not."""
    blocks = [block for block in _blocks(answer) if block.strip() != broken.strip()]
    blocks = _without_quotes(blocks, broken) or _blocks(answer)
    # Of blocks that are nothing like it, the longest is the likeliest to be a whole cell.
    return max(blocks, key=lambda b: (max(_likeness(b, broken), _UNLIKE), len(b)), default="")


def _without_quotes(blocks: list[str], original: str) -> list[str]:
    return [block for block in blocks if block.strip() not in original] or blocks


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one[:_COMPARED], other[:_COMPARED], autojunk=False).ratio()


def _corrects(later: str, block: str) -> bool:
    binds_the_same = facts_of(later).binds == facts_of(block).binds
    return binds_the_same and _likeness(later, block) > _NEARLY_THE_SAME


def _blocks(answer: str) -> list[str]:
    from markdown_it import MarkdownIt

    fences = [token for token in MarkdownIt().parse(answer) if token.type == "fence"]
    languages = [((fence.info.lower().split() or [""])[0], fence.content) for fence in fences]
    blocks = [code for language, code in languages if language in _PYTHON]
    # Beside Python blocks, one with no language is usually their output.
    blocks = blocks or [code for language, code in languages if not language]
    if not fences and _is_code(answer.strip()):
        blocks = [answer.strip()]
    return [block.rstrip() for block in blocks if block.strip()]


def _is_code(text: str) -> bool:
    # "Yes" and "Answer: no" parse too.
    doing = ast.Call | ast.Assign | ast.Import | ast.ImportFrom | ast.FunctionDef | ast.Subscript
    return any(isinstance(node, doing) for each in statements(text) for node in ast.walk(each))
