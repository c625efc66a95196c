"""The PyTorch factorization machine, and matrix factorization as the FM with ids for its only features."""

from dataclasses import replace

from jobrec.models.recommenders.spec import Spec

FM_SPEC = Spec(
    recommender="fm.recommender:FM",
    trainer="fm.training:train",
    training_task="TrainFM",
    section="fm",
    search_space={"factors": [16, 32, 64], "learning_rate": [0.03, 0.05, 0.1, 0.2], "l2": [0.001, 0.01, 0.1, 0.3]},
    device="fm.device",
)
MF_SPEC = replace(FM_SPEC, trainer="fm.training:train_on_ids")
