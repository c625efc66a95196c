"""On generated data, over three seeds: the stack beside its members, and the FM beside popularity on cold rows."""

import tempfile
from pathlib import Path

from jobrec.pipeline import store
from jobrec.pipeline.synth.generate import generate
from jobrec.tasks import Pipeline, run
from jobrec.tasks.steps import evaluate  # noqa: F401  Registers the classes that the stored results hold.

SCALE = 0.005
SETTINGS = ["ranker.enabled=false"]


def measure(folder: Path, seed: int) -> None:
    generate(folder, "plain", SCALE, seed)
    run(folder, folder / "out", settings=SETTINGS, task="Evaluate")
    tasks = Pipeline(data=str(folder), out=str(folder / "out"), overrides=SETTINGS).upstream

    def load(task: str, stem: str):
        return store.load(tasks[task].output().folder / stem)

    past = load("JoinFeatures", "log").by_user.before(load("Plan", "timeline").cutoffs["test"])
    for direction, result in load("Evaluate", "evaluation").items():
        ndcg = {name: figures["ndcg"] for name, figures in result["per_target"].items()}
        member = max(load("Ensemble", "ensembles")[direction]["nodes"]["stack"].members, key=lambda m: ndcg[m].mean())
        # Every push target is a new job.
        cold = past.sizes[load("Split", "quests")["jobs"]["test"].targets] == 0 if direction == "jobs" else slice(None)
        print(
            f"seed {seed} {direction}: nDCG stack {ndcg['stack'].mean():.4f}, {member} {ndcg[member].mean():.4f};",
            f"on {len(ndcg['fm'][cold])} cold targets: fm {ndcg['fm'][cold].mean():.4f},",
            f"popular {ndcg['popular'][cold].mean():.4f}",
        )


if __name__ == "__main__":
    for seed in range(3):
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch), seed)
