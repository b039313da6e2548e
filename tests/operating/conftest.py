import shutil
from contextlib import closing
from dataclasses import dataclass

import pytest
from fake_models import FakeModels
from harness import Iterion
from operated import RELEASE, SCRIPT, new_id


@dataclass
class Failed:
    iterion: Iterion
    models: FakeModels
    id: str

    def json(self, command, *arguments):
        return self.iterion.json(command, "--run-id", self.id, *arguments)

    def __call__(self, command, *arguments):
        return self.iterion(command, "--run-id", self.id, *arguments)


@pytest.fixture(scope="session")
def failed(shared_machine, tmp_path_factory):
    """A run of RELEASE that failed at `publish`, in several executions. Tests leave it so."""
    project = tmp_path_factory.mktemp("release")
    with FakeModels(SCRIPT) as models, closing(Iterion(shared_machine, project)) as iterion:
        iterion.env.update(models.env(), ITERION_STEPS_PER_EXECUTION="3")
        iterion.write("release.bot", RELEASE)
        run = Failed(iterion, models, new_id("release"))
        assert run.json("run", "release.bot")["status"] == "paused_waiting_human"
        assert "offline" in run("resume", "--answer", "approved=true", "--json").json["error"]
        yield run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed (on Debian: apt-get install chromium)")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
