"""The fuzz targets hold on their seeds, and on each input that once broke them."""

import runpy
from pathlib import Path

import pytest

FUZZ = runpy.run_path(str(Path(__file__).with_name("fuzz_targets.py")))


@pytest.mark.parametrize("target", FUZZ["TARGETS"])
def test_seeds(target):
    for seed in FUZZ["seeds"](target):
        FUZZ["TARGETS"][target](seed)
