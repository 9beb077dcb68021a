"""Generated notebooks, and what a fresh run of one prints."""

import contextlib
import io
import itertools
import os
import random
import shutil
import tempfile
from dataclasses import dataclass

# Each prints all that it makes, so a cell that truly depends on a change shows it. {n} is a number
# that an edit changes. A letter is a variable: i and j of numbers, x and y of lists, and so on.
KINDS = [
    "{i} = {n}",
    "{i} = {n}\n{j} = 7",
    "{i} = {j} * 3 + {n}\nprint({i})",
    "{i} += {n}\nprint({i})",
    "print({i} + {n}, {j})",
    "if {j} % 2:\n    {i} = {n}\nprint({j})",
    "for k in range(3):\n    {i} = k + {n} + {j}\nprint({i})",
    "{x} = [{i}, {n}]\nprint({x})",
    "{x} = {y}\nprint({x}, {n})",
    "{x} = list({y}) + [{n}]\nprint({x})",
    "{x}.append({i} + {n})\nprint({x})",
    "{i} = sum({x}) + {n}\nprint({i})",
    "print({x}, {n})",
    "box = {{'items': {x}, 'n': {n}}}\nprint(box)",
    "box['items'].append({n})\nprint(box)",
    "print(box, {n})",
    "def f():\n    return {i} + {n}",
    "def f():\n    global {i}\n    {i} += {n}\n    return {i}",
    "def f():\n    {x}.append({n})\n    return sum({x})",
    "print(f(), {n})",
    "def grow(items):\n    items.append({n})\ngrow({x})\nprint({x})",
    "big = list(range({i}, {i} + 2000 + {n}))\nprint(sum(big))",
    "big[5] += {n}\nprint(sum(big))",
    "print(sum(big), {n})",
    "df = pd.DataFrame({{'a': [{i}, 2, 3], 'b': [{n}, 5, 6]}})\nprint(df.sum().sum())",
    "df['c'] = df['a'] * {n}\nprint(df.sum().sum())",
    "df.loc[0, 'b'] += {n}\nprint(df.sum().sum())",
    "df = df + {n}\nprint(df.sum().sum())",
    "print(df.sum().sum(), {n})",
    "with open('notes.txt', 'w') as out:\n    out.write(str({i} + {n}))\nprint({i})",
    "print(open('notes.txt').read(), {n})",
    "random.seed({n})",
    "random.seed({n})\nprint(random.random())",
    "%%capture\n{i} = {j} + {n}",
    "del {i}",
]
RARE = ["exec('{i} = {j} + {n}')\nprint({i})", "{i} = {n}\nprint({j} // 0)", "{i} = ({n}"]
START = [
    "import random\nimport pandas as pd",
    "a = 1\nb = 2\nc = 3\nd = 4",
    "xs = [1]\nys = [2]\nzs = [3]",
    "box = {'items': xs}\nbig = list(range(2000))\ndef f():\n    return a",
    "df = pd.DataFrame({'a': [1, 2, 3], 'b': [4, 5, 6]})",
    "with open('notes.txt', 'w') as out:\n    out.write('first')",
]


@dataclass
class Cell:
    id: str
    source: str
    template: str = ""
    type: str = "code"
    count: int | None = None
    shows: str = ""


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self._numbers = itertools.count(11)

    def notebook(self, size):
        start = [Cell(f"start{n}", source) for n, source in enumerate(START)]
        return start + [self.cell() for _ in range(size)]

    def cell(self):
        choose = self.random
        kind = choose.choice(RARE if choose.random() < 0.03 else KINDS)
        (i, j), (x, y) = choose.sample("abcd", 2), choose.sample(["xs", "ys", "zs"], 2)
        template = kind.format(i=i, j=j, x=x, y=y, n="<n>")
        cell = Cell(f"cell{next(self._numbers)}", "", template)
        cell.source = self.edited(cell)
        return cell

    def edited(self, cell):
        """Mostly the same code with another number, and sometimes other code."""
        if cell.source and self.random.random() < 0.2:
            cell.template = self.cell().template
        return cell.template.replace("<n>", str(next(self._numbers)))


def fresh_run(cells):
    """What each cell prints in a new namespace and a copy of the folder, or its error."""
    shows, namespace, state = {}, {"__name__": "fresh"}, random.getstate()
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(os.getcwd(), copy, dirs_exist_ok=True)
        with contextlib.chdir(copy):
            for cell in cells:
                with contextlib.redirect_stdout(io.StringIO()) as printed:
                    try:
                        exec(cell.source.removeprefix("%%capture\n"), namespace)
                    except Exception as error:
                        print(type(error).__name__, end="")
                shows[cell.id] = printed.getvalue()
    random.setstate(state)
    return shows
