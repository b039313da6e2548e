import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from iterion_temporal.engine.values import restore, shrink, size_of
from iterion_temporal.errors import IterionError
from iterion_temporal.lang.ir import Program, Var
from iterion_temporal.lang.variables import expand, resolve_variables

KEYS = st.sampled_from(["a", "b", "$blob", "$rest", "é"]) | st.text(max_size=3)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.just("x" * 3000),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=4),
)


def round_trip(fields, limit):
    blobs = {}

    def put(data):
        blobs[digest := hashlib.sha256(data).hexdigest()] = data
        return digest

    small = shrink(fields, put, limit)
    assert restore(small, blobs.__getitem__) == fields
    return small


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(KEYS, JSON, max_size=6))
def test_any_output_comes_back_whole_even_if_it_imitates_a_stub(fields):
    assert size_of(round_trip(fields, 1000)) < 6000


def test_an_output_of_many_small_fields_is_small_too():
    assert size_of(round_trip({f"key{n}": n for n in range(50_000)}, 32_000)) < 40_000


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("$A-${A}-$NONE.", "a-a-."),
        ("${NONE:-${EMPTY:-x}y}z", "xyz"),
        ("${A:-${B:-x}}}", "a}"),
        ("$5 and ${a.b} and }", "$5 and ${a.b} and }"),
    ],
)
def test_expansion(text, expected):
    assert expand(text, {"A": "a", "EMPTY": ""}) == expected


def test_a_given_var_is_data_and_must_fit_its_type():
    declared = {"text": Var(type="string"), "n": Var(type="int")}
    program = Program(name="w", entry="done", nodes={}, vars=declared)
    given = {"text": "$HOME ${PROJECT_DIR}"}
    values, _ = resolve_variables(program, given, "", {"HOME": "/h"}, {"PROJECT_DIR": "/p"})
    assert values == {"text": "$HOME /p"}
    with pytest.raises(IterionError, match="'n' is declared int"):
        resolve_variables(program, {"n": "many"}, "", {}, {})
