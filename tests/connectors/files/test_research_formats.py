import gzip

import pytest

from streamlin.errors import UserError

HEADER = """% A comment, with {braces}.
@RELATION 'the weather'

@ATTRIBUTE 'wind speed' REAL
@attribute "sky"\t{clear, 'light rain'}
@attribute note string
@attribute Play{no,yes}
@data
"""
ROWS = [
    {"wind speed": 1.5, "sky": "light rain", "note": "wet, cold", "Play": "yes"},
    {"sky": "clear", "Play": "no"},
]
BODIES = {
    "dense": "1.5,'light rain','wet, cold',yes\n% skipped\n\n?, clear, ?, no\n",
    "as MOA writes it": "\n1.5,'light rain','wet, cold',yes,\n?,clear,?,no,\n",
    "sparse": "{0 1.5, 1 'light rain', 2 'wet, cold', 3 yes}\n{1 clear}\n",
    "both": "1.5,'light rain','wet, cold',yes\n{1 clear}",
}


@pytest.mark.parametrize("body", BODIES)
def test_arff(read, body):
    found = read(HEADER + BODIES[body], "a.arff", label="play")
    assert (found.rows, found.bad) == (ROWS, {})


def test_a_bad_arff_row_costs_only_itself(read):
    found = read(
        HEADER + "1,clear\nfast,clear,a,no\n2,clear,a,no\n{9 1}\n{}\n", "a.arff", label="play"
    )
    assert (found.places, list(found.bad)) == ([11, 13], [9, 10, 12])


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ("@relation a\n@attribute b relational\n@data\n", "line 2 is not"),
        ("@relation a\n", "@data"),
    ],
)
def test_a_header_that_cannot_be_read_is_named(read, contents, message):
    with pytest.raises(UserError, match=message):
        read(contents, "a.arff")


def test_libsvm(read):
    found = read(
        "# made up\n+1 1:0.5  7:-2e-1 # one\n-1\tqid:3 2:1 \n1 2=1\n\n2\n", "a.svm", label="k"
    )
    assert found.rows == [
        {"x": {"1": 0.5, "7": -0.2}, "k": "+1"},
        {"x": {"2": 1}, "k": "-1"},
        {"x": {}, "k": "2"},
    ]
    assert (found.places, list(found.bad)) == ([2, 3, 6], [4])


@pytest.mark.parametrize("read", [1 << 20], indirect=True)
def test_the_contents_say_the_format(read):
    assert read(gzip.compress((HEADER + BODIES["dense"]).encode()), "a", label="play").rows == ROWS
    assert read("-1 3:1 11:1 \n", "a9a.txt").rows == [{"x": {"3": 1, "11": 1}, "y": "-1"}]
