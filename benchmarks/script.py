"""What a competent engineer would write without jobrec: python -m benchmarks.script DATA OUT.csv THREADS"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
import similaripy
from lightfm import LightFM
from sklearn.feature_extraction.text import TfidfVectorizer

PER_USER, DEPTH, EPOCHS, BLOCK = 30, 100, 10, 1000
WEIGHTS = {"knn": 1.0, "content": 1.0, "fm": 1.0}


def words(table: pd.DataFrame) -> sp.csr_matrix:
    columns = table.filter(regex="^(?!user_id|item_id|.*_at$|l.*itude|salary)").fillna("")
    text = pd.Series("any", table.index).str.cat(columns, sep=" ")
    return TfidfVectorizer(min_df=2, dtype=np.float32).fit_transform(text)


def age_prior(items: pd.DataFrame, liked: pd.DataFrame, now: pd.Timestamp) -> np.ndarray:
    """Last week's events per posting, by the posting's age in weeks."""
    posted = pd.to_datetime(items["created_at"])
    week = ((now - posted).dt.days // 7).clip(0, 12).fillna(12).to_numpy(int)
    recent = np.bincount(liked["item"][liked["age"] < 7], minlength=len(items))
    rate = (np.bincount(week, recent, 14) + 1) / (np.bincount(week, minlength=14) + 1)
    return rate[np.minimum(week + 1, 12)].astype(np.float32)


def fm_scores(model: LightFM, users, jobs, log_prior: np.ndarray, pair_filter: sp.csr_matrix) -> sp.csr_matrix:
    left, (bias, right) = model.get_user_representations(users)[1], model.get_item_representations(jobs)
    blocks = []
    for first in range(0, len(left), BLOCK):
        scores = left[first : first + BLOCK] @ right.T + (bias + log_prior)
        scores[pair_filter[first : first + BLOCK].nonzero()] = -np.inf
        best = np.argpartition(scores, -DEPTH, axis=1)[:, -DEPTH:]
        values = np.take_along_axis(scores, best, axis=1)
        blocks.append(sp.csr_matrix((values.ravel(), best.ravel(), DEPTH * np.arange(len(best) + 1)), scores.shape))
    return sp.vstack(blocks)


def votes(scores: sp.spmatrix, weight: float) -> pd.DataFrame:
    found = scores.tocoo()
    rank = pd.Series(-found.data).groupby(found.row).rank("first")
    return pd.DataFrame({"user": found.row, "item": found.col, "score": weight / (rank + 10)})


def recommend(data: Path, threads: int) -> pd.DataFrame:
    names = ("users", "items", "interactions", "target_users")
    users, items, events, targets = (pd.read_csv(data / f"{name}.csv", dtype=str, engine="pyarrow") for name in names)
    user_ids, item_ids, time = (
        pd.Index(users["user_id"]),
        pd.Index(items["item_id"]),
        pd.to_datetime(events["created_at"]),
    )
    now, rows = time.max(), user_ids.get_indexer(targets["user_id"])
    events["user"], events["item"] = user_ids.get_indexer(events["user_id"]), item_ids.get_indexer(events["item_id"])
    events["age"] = (now - time).dt.days
    events = events[(events["user"] >= 0) & (events["item"] >= 0)]
    liked = events[~events["interaction_type"].isin(["impression", "delete"])]

    def matrix(part: pd.DataFrame, values: np.ndarray | float = 1) -> sp.csr_matrix:
        entries = np.broadcast_to(np.float32(values), len(part)), (part["user"], part["item"])
        return sp.csr_matrix(entries, (len(users), len(items))).minimum(1)

    pool = np.flatnonzero(~(pd.to_datetime(items.get("closes_at", pd.Series(None, items.index))) < now))
    pair_filter = matrix(events[events["interaction_type"].isin(["apply", "delete"])])[rows][:, pool]
    seen, history = matrix(liked), matrix(liked, 0.5 ** (liked["age"].to_numpy() / 60))[rows]
    prior, job_words = age_prior(items, liked, now)[pool], words(items)
    quietly = {"verbose": False, "format_output": "csr", "num_threads": threads}

    def top(left: sp.csr_matrix, right: sp.csr_matrix) -> sp.csr_matrix:
        weighted = (sp.diags(prior) @ right[pool]).T.tocsr()
        return similaripy.dot_product(left, weighted, k=DEPTH, filter_cols=pair_filter, **quietly)

    rare = job_words[:, job_words.getnnz(axis=0) <= 5000]
    found = {
        "knn": top(history, similaripy.cosine(seen.T.tocsr(), k=50, shrink=10, target_rows=pool, **quietly)),
        "content": top(history @ rare, rare),
    }
    user_side, job_side = (sp.hstack([sp.eye(own.shape[0]), own], "csr", "f4") for own in (words(users), job_words))
    model = LightFM(32, loss="warp", random_state=0).fit(seen, user_side, job_side, epochs=EPOCHS, num_threads=threads)
    found["fm"] = fm_scores(model, user_side[rows], job_side[pool], np.log(prior) / 2, pair_filter)

    ballots = pd.concat([votes(found[name], weight) for name, weight in WEIGHTS.items()])
    blend = ballots.groupby(["user", "item"], as_index=False)["score"].sum()
    best = blend.sort_values(["user", "score"], ascending=[True, False]).groupby("user").head(PER_USER)
    listed = pd.DataFrame({"user_id": user_ids[rows[best["user"]]], "item_id": item_ids[pool[best["item"]]]})
    return listed.assign(rank=listed.groupby("user_id").cumcount() + 1)


if __name__ == "__main__":
    recommend(Path(sys.argv[1]), int(sys.argv[3])).to_csv(sys.argv[2], index=False)
