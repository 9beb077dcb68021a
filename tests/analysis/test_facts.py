import pytest
from IPython.core.inputtransformer2 import TransformerManager

from aisuite_nb.analysis import facts_of, statements, undefined_names


@pytest.mark.parametrize(
    ("source", "needed"),
    [
        ("df = df.dropna()\nn += 1\nprint([k for k in df])", {"df", "n"}),
        ("%matplotlib inline\n!cp {name} x\ndf.plot()", {"df", "name"}),
        ("files = !ls\nif files:\n    %time total = f(files)\ntotal", {"f"}),
        ("%%time\nx = (a\n% b)", {"a", "b"}),
        ("for row in rows:\n    total += row", {"rows", "total"}),
        ("def f(a, b=b):\n    c = a\n    return c + d + e\ne = 1", {"b", "d"}),
        ("[x for x in x if y]\nlambda z: z", {"x", "y"}),
        ("class A(B):\n    n = 1\n    def f(self): return m", {"B", "m"}),
        ("try:\n    f()\nexcept E as error:\n    print(error)", {"f", "E"}),
        ("del old\nnew: int\nnew", {"old", "new"}),
        ("%timeit -n 10 -r2 g(h)", {"g", "h"}),
        ("%%bash\necho $HOME is not Python", set()),
        ("not Python at all", set()),
    ],
)
def test_the_names_that_a_cell_needs(source, needed):
    assert undefined_names([source]) == needed
    assert undefined_names([TransformerManager().transform_cell(source)]) == needed


def test_only_the_namespaces_own_names_are_bound():
    source = """
import os.path, numpy as np
a, (b, *c) = d = f()
squares = [n * n for n in c if (last := n)]
def g(x):
    global count
    count = y = x
class K:
    field = 1
with open(p) as file:
    match file:
        case [first, *rest]: pass
"""
    bound = "os np a b c d squares last g count K file first rest"
    assert facts_of(source).binds == set(bound.split())


@pytest.mark.parametrize(
    ("source", "changed"),
    [
        ("print(df.shape, len(xs), a.mean())", set()),
        ("df.dropna(inplace=True)\nxs.append(n + 1)", {"df", "xs"}),
        ("view = a[:2]", {"a"}),
        ("a += b * 2", {"a"}),
        ("np.sum(a, out=b)", {"a", "b", "np"}),
        ("view = %time a", {"a"}),
    ],
)
def test_what_may_change_in_place(source, changed):
    assert facts_of(source).may_change & {"df", "xs", "a", "b", "np"} == changed


@pytest.mark.parametrize(
    ("fact", "true_of", "false_of"),
    [
        ("reaches_everything", ["exec(s)", "%run a.py", "from m import *"], ["evaluate(s)"]),
        (
            "moves_files",
            ["!mv a b", "shutil.move(a, b)", "Path(a).rename(b)", "os.replace(a, b)"],
            ["df.rename(columns=m)", "df.rename({1: 2})", "text.replace('a', 'b')", "# move it"],
        ),
        ("only_shows", ["import m\nprint(1)\ndf.head()"], ["x = 1\nx", "fit()\n1", ""]),
    ],
)
def test_what_else_code_may_do(fact, true_of, false_of):
    assert [getattr(facts_of(s), fact) for s in true_of] == [True] * len(true_of)
    assert [getattr(facts_of(s), fact) for s in false_of] == [False] * len(false_of)


def test_it_names_its_strings_and_the_words_of_its_commands():
    texts = facts_of("df.to_csv('a.csv', decimal='.')\n!cp b.csv 'c.csv'\n# d.csv").texts
    assert {"a.csv", "b.csv", "c.csv"} <= set(texts)
    assert not {".", "d.csv"} & set(texts)


def test_statements_keep_their_lines_and_no_source_raises():
    assert [each.lineno for each in statements("%%time\n!ls\n\nx = 1")] == [2, 4]
    for source in "(" * 500, "a" + ".b" * 5000, "\0", "x = " + "-" * 5000 + "1", "%%time":
        assert facts_of(source).binds <= {"x"}
