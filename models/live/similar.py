"""Live similar jobs: the mean of two cosines, over what postings say and over the people who chose them."""

from __future__ import annotations

import numpy as np

from jobrec.models.engine.variety import falling
from jobrec.models.live import statistics
from jobrec.models.live.features import field_cosines
from jobrec.models.live.interests import Weights, people_weights, token_weights, zeros_for
from jobrec.models.live.lists import MAX_LENGTH, varied_positions
from jobrec.models.live.request import JobFilter
from jobrec.models.live.shortlist import best, newest, search
from jobrec.models.live.wording import Wording
from jobrec.pipeline.data.vectors import EMBEDDING_SHARE
from jobrec.pipeline.numeric.arrays import I64, Array

# Added to the denominator of the cosine over people, so that one shared visitor does not make two jobs alike.
SHRINK = 10
# Embeddings have no index that can grow, so only this many of the newest jobs can be found by them alone.
SEARCHED_BY_MEANING = 5000
COVISITED = 100


def similar_jobs(
    wording: Wording, job: int, moment: int, rules: JobFilter, page: slice
) -> tuple[I64, Array, list[str]]:
    """One page of jobs, their scores and their reasons. The newest jobs fill the list, with a score of 0."""
    board, own, one = wording.board, np.array([job]), np.ones((1, 1), np.float32)
    tokens, (people, covisits) = token_weights(board, own, one), people_weights(board, own, one, -1, moment)
    terms = board.lexicon.term_of["items"][tokens.rows]
    matching, weights = search(board, terms, tokens.values[:, 1:] * board.lexicon.field_weights_of(tokens.rows), rules)
    found = best(matching, weights, rules, np.array([MAX_LENGTH])), best(*covisits, rules, np.array([COVISITED]))
    jobs, embeddings = np.union1d(*found), board.lexicon.embeddings
    vector = embeddings.of("items", own)[0]
    if vector.any():
        recent = newest(board, rules, SEARCHED_BY_MEANING)
        jobs = np.union1d(
            jobs, recent[np.argsort(-(embeddings.of("items", recent) @ vector), kind="stable")[:MAX_LENGTH]]
        )
    content = field_cosines(board, tokens, 1, jobs)[:, 0] @ board.lexicon.field_weights
    if vector.any():
        content = (1 - EMBEDDING_SHARE) * content + EMBEDDING_SHARE * (embeddings.of("items", jobs) @ vector).clip(0)
    voters = Weights(people.rows, np.ones_like(people.values))
    shared = statistics.neighbour_votes(board.jobs.events.arrays, voters, jobs, moment, zeros_for(board))[:, 0]
    sizes = board.jobs.events.arrays.end[jobs] - board.jobs.events.arrays.start[jobs]
    by_people = shared / (np.sqrt(len(people.rows) * sizes) + SHRINK)
    scores = np.minimum((content + by_people) / 2, 1)
    order = np.lexsort((-board.posted[jobs], -scores))
    rules = rules._replace(excluded=np.union1d(rules.excluded, jobs))
    order = order[varied_positions(board, jobs[order], page.stop)[0]]
    jobs, scores, shared = jobs[order], falling(scores[order]), shared[order]
    if len(jobs) < page.stop:
        # Varied together with those before them, so that none is a repost of one that is listed.
        both = np.concatenate([jobs, newest(board, rules, MAX_LENGTH)])
        positions = varied_positions(board, both, len(both))[0]
        filling = both[positions[positions >= len(jobs)]][: page.stop - len(jobs)]
        jobs = np.concatenate([jobs, filling])
        scores, shared = (np.pad(each, (0, len(filling))) for each in (scores, shared))
    return jobs[page], scores[page], wording.similar(job, jobs[page], shared[page], scores[page])
