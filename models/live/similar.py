"""Live similar jobs: the mean of two cosines, over what postings say and over the people who chose them."""

from __future__ import annotations

import numpy as np

from jobrec.models.explain.explainer import NO_REASON
from jobrec.models.live import statistics
from jobrec.models.live.features import field_cosines
from jobrec.models.live.interests import Weights, people_weights, token_weights, zeros_for
from jobrec.models.live.lists import MAX_LENGTH
from jobrec.models.live.request import JobFilter
from jobrec.models.live.shortlist import best, newest, search
from jobrec.models.live.wording import Wording
from jobrec.pipeline.numeric.arrays import I64, Array


def similar_jobs(
    wording: Wording, job: int, moment: int, rules: JobFilter, page: slice
) -> tuple[I64, Array, list[str]]:
    """One page of jobs, their scores and their reasons. The newest jobs fill the list, with a score of 0."""
    board, own, one = wording.board, np.array([job]), np.ones((1, 1), np.float32)
    tokens, (people, covisits) = token_weights(board, own, one), people_weights(board, own, one, -1, moment)
    terms = board.lexicon.term_of["items"][tokens.rows]
    matching, weights = search(board, terms, np.ascontiguousarray(tokens.values[:, 1:]), rules)
    found = best(matching, weights[:, 0], rules, MAX_LENGTH), best(covisits.rows, covisits.values[:, 0], rules, 100)
    jobs = np.union1d(*found)
    fields = len(np.unique(board.lexicon.field_of["items"][tokens.rows]))
    content = field_cosines(board, tokens, 1, jobs).sum(axis=(1, 2)) / max(fields, 1)
    voters = Weights(people.rows, np.ones_like(people.values))
    shared = statistics.neighbour_votes(board.jobs.events.arrays, voters, jobs, moment, zeros_for(board))[:, 0]
    sizes = board.jobs.events.arrays.end[jobs] - board.jobs.events.arrays.start[jobs]
    by_people = shared / np.sqrt(np.maximum(len(people.rows) * sizes, 1))
    scores = np.minimum((content + by_people) / 2, 1)
    order = np.lexsort((-board.posted[jobs], -scores))
    jobs, scores, is_by_people = jobs[order], scores[order], (by_people > content)[order]
    if len(jobs) < page.stop:
        filling = newest(board, rules._replace(excluded=np.union1d(rules.excluded, jobs)), page.stop - len(jobs))
        jobs = np.concatenate([jobs, filling])
        scores, is_by_people = (np.pad(each, (0, len(filling))) for each in (scores, is_by_people))
    own_terms = set(terms.tolist())
    reasons = [
        "chosen by the same people" if is_people else _shared(wording, other, own_terms)
        for other, is_people in zip(jobs[page].tolist(), is_by_people[page], strict=True)
    ]
    return jobs[page], scores[page], reasons


def _shared(wording: Wording, job: int, terms: set[int]) -> str:
    if (shared := wording.rarest_shared(job, terms)) is None:
        return NO_REASON
    position, word = shared
    return f"both mention '{word}'" if word else wording.words.same(position)
