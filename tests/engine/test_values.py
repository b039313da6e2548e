import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from simulation import Simulation

from iterion_temporal.engine.run import Refused
from iterion_temporal.engine.values import as_text, restore, shrink, size_of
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


def test_a_whole_float_is_written_as_a_whole_number():
    assert as_text({"a": [2.0, 2.5, 1e16], "b": "v1.0"}) == (
        '{"a":[2,2.5,10000000000000000],"b":"v1.0"}'
    )


def test_an_answer_for_a_float_is_read_as_people_type_it():
    run = Simulation(
        "schema s:\n  share: float\nhuman h:\n  output: s\nworkflow w:\n  entry: h\n  h -> done"
    )
    with pytest.raises(Refused, match="share"):
        run.answer("h", share="nan")
    run.answer("h", share=" .5")
    assert run.data("human_answers_recorded")[0]["answers"] == {"share": 0.5}
