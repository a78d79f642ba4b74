"""Studies over rules, task arguments and named variants, and telling one study from another."""

import pickle
import socket
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import qlearn
from qlearn.studies import variants
from qlearn.studies.folder import StudyFolder
from qlearn.studies.subject import Subject
from qlearn.tasks.sending import connection
from qlearn.tasks.sending.payload import Payload
from qlearn.views import plots

CELL = """
import gymnasium as gym

class Coin(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    def __init__(self, prize=1, api_key=None, trace=None):
        self.prize, self.api_key, self.trace = prize, api_key, trace
        self.note("made")
    def note(self, word):
        if self.trace:
            with open(self.trace, "a") as file:
                print(word, file=file)
    def reset(self, *, seed=None, options=None):
        return 0, {}
    def step(self, action):
        if self.prize < 0:
            raise OSError(f"{self.api_key} can't open {self.trace}")
        return 0, FACTOR * self.prize * action, True, False, {"is_success": action == 1}
    def close(self):
        self.note("closed")

FACTOR = 1
"""


def run_cell(text):
    """As a notebook does, with no file behind it."""
    names = {"__name__": "__main__"}
    exec(text, names)
    return names["Coin"]


def test_named_variants_cross_task_arguments_and_plot_by_episode(tmp_path):
    named = {"Q": {}, "on-policy/SARSA": {"algo": "sarsa", "epsilon": 0.3}}
    found = qlearn.compare(
        qlearn.Maze,
        variants=named,
        vary={"task.gold": [50, 80]},
        task_args={"text": "A.G"},
        episodes=30,
        seeds=2,
        workers=1,
        out=tmp_path,
    )
    scores = {variant.label: variant.score.value for variant in found.variants}
    assert scores == {f"{name} task.gold={gold}": gold - 2 for name in named for gold in (50, 80)}
    settings = found.variants[-1].settings
    assert settings == {"episodes": 30, "task_args": {"gold": 80}} | named["on-policy/SARSA"]
    assert len(list(tmp_path.glob("trials/*/seed-1/run.json"))) == 4

    alone = [
        qlearn.train(qlearn.Maze("A.G", gold=80), seed=seed, **settings | {"task_args": None})
        for seed in (0, 1)
    ]
    returns = np.mean([[row["return"] for row in agent.episodes] for agent in alone], axis=0)
    assert plots.curves(found, by="episode").axes[0].lines[-1].get_ydata() == pytest.approx(returns)
    assert len(plots.curves(found).axes[0].collections) == 4


def test_rules_that_read_alike_are_told_apart_and_a_warm_start_is_shared(tmp_path):
    old = qlearn.train(run_cell(CELL), "q", task_args={"prize": 100}, steps=200)
    rules = [lambda step: step.reward, lambda step: -step.reward]
    keywords = {"steps": 1, "seeds": 1, "workers": 1, "epsilon": 0, "learning_rate": 0.5}
    found = qlearn.compare(
        run_cell(CELL), vary={"target": rules}, start_from=old, out=tmp_path, **keywords
    )
    assert [each.label for each in found.variants] == ["target=<lambda>", "target=<lambda> (2)"]
    assert [each.settings["target"] for each in found.variants] == rules
    values = [qlearn.load(row["run"]).q_table[0, 1] for row in found.trials]
    assert values == pytest.approx([(100 + 1) / 2, (100 - 1) / 2])
    assert found.trials[0]["info.is_success"] == 1


def test_a_study_holds_no_secret_and_no_folder_and_closes_its_environments(cli, tmp_path):
    Path("coin.py").write_text(CELL)
    trace, out = tmp_path / "trace.txt", tmp_path / "study"
    flags = ["--vary", "task.api_key=FIRST-KEY-1,SECOND-KEY-2", "--vary", "task.prize=1,-1"]
    flags += ["--task-arg", f"trace={trace}", "--algo", "q", "--steps", 50, "--seeds", 1]
    result = cli(
        "compare", f"{tmp_path}/coin.py:Coin", *flags, "--workers", 1, "--out", out, "--json"
    )
    assert [row["status"] for row in result.json["trials"]] == ["finished", "failed"] * 2
    assert "OSError: *** can't open trace.txt" in result.json["trials"][1]["error"]
    assert "-KEY-" not in result.out + result.err
    for file in filter(Path.is_file, out.rglob("*")):
        assert "-KEY-" not in str(file) and b"-KEY-" not in file.read_bytes()
        # A run keeps its task's arguments exactly, or it would come back with another task.
        assert file.name == "run.json" or str(tmp_path).encode() not in file.read_bytes()
    words = trace.read_text().split()
    assert words.count("made") == words.count("closed") > 8


def holding(resource):
    return lambda step: resource and step.reward


def chain(**options):
    return qlearn.MDP([[[0, 1], [0, 1]]], [[0], [1]], **{"starts": 0, "max_steps": 9} | options)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (lambda: (run_cell(CELL), {}), lambda: (run_cell(CELL), {}), None),
        (
            lambda: (run_cell(CELL), {}),
            lambda: (run_cell(CELL.replace("FACTOR *", "-FACTOR *")), {}),
            "in task",
        ),
        (lambda: (run_cell(CELL), {}), lambda: (run_cell(CELL + "FACTOR = 2"), {}), "in task"),
        (lambda: (chain(), {}), lambda: (chain(starts=1), {}), "in task"),
        (lambda: (chain(), {}), lambda: (chain(max_steps=5), {}), "in task"),
        (
            lambda: (chain(), {"target": holding(1)}),
            lambda: (chain(), {"target": holding(1)}),
            None,
        ),
        (
            lambda: (chain(), {"target": holding(1)}),
            lambda: (chain(), {"target": holding(2)}),
            "in target",
        ),
        (lambda: (chain(), {"target": holding(1)}), lambda: (chain(), {}), "in target"),
        (
            lambda: (chain(), {"encoder": SimpleNamespace(w=np.zeros(9))}),
            lambda: (chain(), {"encoder": SimpleNamespace(w=np.ones(9))}),
            "in encoder",
        ),
        (
            lambda: (chain(), {"target": holding(x for x in ())}),
            lambda: (chain(), {"target": holding(x for x in ())}),
            "can't be shown",
        ),
    ],
)
def test_what_can_t_be_shown_to_be_the_same_is_different(tmp_path, first, second, message):
    def claim(task, keywords):
        with StudyFolder(tmp_path, Subject(task, {}, None).identity([keywords])).claimed():
            return (tmp_path / "study.json").read_text()

    before = claim(*first())
    if message is None:
        assert claim(*second()) == before
    else:
        with pytest.raises(qlearn.QlearnError, match=message):
            claim(*second())


@pytest.mark.parametrize("label", ["a<b", "../up", "CON", "nul.txt", "dot.", "x" * 300, "a:b|c?"])
def test_any_label_gives_a_folder_that_windows_allows(label):
    name = variants.folder_name(label)
    assert not set(name) & set('<>:"/\\|?*') and len(name) <= 80
    assert not name.endswith(".") and name.partition(".")[0].lower() not in ("", "con", "nul")


class FakeRay:
    """Ray's own errors, from a cluster that kills every task for its memory."""

    def __init__(self, refusal=None):
        from ray import exceptions

        self.exceptions, self.refusal, self.retries, self.tasks = exceptions, refusal, None, 0
        self.is_initialized = self.shutdown = self.put = lambda *_: None

    def init(self, address, **options):
        if self.refusal:
            raise self.refusal

    def remote(self, max_retries, **options):
        self.retries = max_retries
        return lambda function: SimpleNamespace(remote=self.submit)

    def submit(self, *arguments):
        self.tasks += 1
        future = Future()
        future.set_exception(self.exceptions.OutOfMemoryError("killed"))
        return SimpleNamespace(future=lambda: future)


@pytest.fixture
def on_fake_ray(cli, monkeypatch):
    def compare(ray):
        monkeypatch.setattr(connection, "import_extra", lambda *_: ray)
        with socket.create_server(("127.0.0.1", 0)) as head:
            return cli(
                "compare", "maze", "--seeds", 1, "--ray", f"127.0.0.1:{head.getsockname()[1]}"
            )

    return compare


def test_a_trial_that_ray_kills_for_memory_fails_after_four_attempts(on_fake_ray):
    result = on_fake_ray(ray := FakeRay())
    assert (result.code, ray.tasks) == (2, 4) and "out of memory" in result.err
    assert ray.retries == 0  # with any other number, Ray itself would never give up


def test_another_version_of_ray_is_named(on_fake_ray):
    result = on_fake_ray(FakeRay(RuntimeError("Version mismatch: The cluster was started with")))
    assert result.code == 2 and "the same Python and Ray" in result.err


def test_each_variant_of_a_file_s_task_has_all_the_file_s_globals(tmp_path):
    (tmp_path / "my-mazes.py").write_text(
        "import qlearn\nSHORT, LONG = 'AG', 'A.G'\n"
        "def make(name):\n    return qlearn.Maze(globals()[name])\n"
    )
    subject = Subject(f"{tmp_path / 'my-mazes.py'}:make", {}, None)
    tasks = [subject.tasks({"task.name": name}).learned for name in ("SHORT", "LONG")]
    packed, _ = pickle.loads(Payload.of(tasks).pickled)
    assert [packed[id(task)].origin.make().text for task in tasks] == ["AG\n", "A.G\n"]
