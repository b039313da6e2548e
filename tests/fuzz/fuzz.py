# Coverage-guided fuzzing of the language. atheris is not among the project's dependencies:
#
#     .venv/bin/uv pip install -p .venv atheris
#     .venv/bin/python tests/fuzz/fuzz.py TARGET -max_total_time=60
#
# TARGET is lexer, compiler or expressions; libFuzzer reads the options after it. An input that
# crashes, or takes more than ten seconds, is saved as crash-… or timeout-… in the current folder.
# Give that file in place of the options to run it again, and add it to test_targets.py once fixed.

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["iterion_temporal", "fuzz_targets"]):
    from fuzz_targets import TARGETS, WORDS, seeds

    import iterion_temporal.lang.lower  # noqa: F401 (the compiler would import it too late)

name, *options = sys.argv[1:]
with tempfile.TemporaryDirectory() as folder:
    corpus, words = Path(folder, "corpus"), Path(folder, "words")
    corpus.mkdir()
    for number, seed in enumerate(seeds(name)):
        (corpus / str(number)).write_bytes(seed)
    words.write_text("".join(f'"{word}"\n' for word in WORDS))
    inputs = [] if any(Path(option).is_file() for option in options) else [str(corpus)]
    defaults = [f"-dict={words}", "-timeout=10", "-max_len=4096"]
    atheris.Setup([sys.argv[0], *defaults, *options, *inputs], TARGETS[name])
    atheris.Fuzz()
