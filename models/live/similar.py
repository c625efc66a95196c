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
from jobrec.models.live.wording import SAME, Wording
from jobrec.pipeline.numeric.arrays import I64, Array

# Added to the denominator of the cosine over people, so that one shared visitor does not make two jobs alike.
SHRINK = 10
SIMILAR, COVISITED = 0.6, 100


def similar_jobs(
    wording: Wording, job: int, moment: int, rules: JobFilter, page: slice
) -> tuple[I64, Array, list[str]]:
    """One page of jobs, their scores and their reasons. The newest jobs fill the list, with a score of 0."""
    board, own, one = wording.board, np.array([job]), np.ones((1, 1), np.float32)
    tokens, (people, covisits) = token_weights(board, own, one), people_weights(board, own, one, -1, moment)
    terms = board.lexicon.term_of["items"][tokens.rows]
    matching, weights = search(board, terms, tokens.values[:, 1:] * board.lexicon.field_weights_of(tokens.rows), rules)
    found = best(matching, weights, rules, np.array([MAX_LENGTH])), best(*covisits, rules, np.array([COVISITED]))
    jobs = np.union1d(*found)
    content = field_cosines(board, tokens, 1, jobs)[:, 0] @ board.lexicon.field_weights
    voters = Weights(people.rows, np.ones_like(people.values))
    shared = statistics.neighbour_votes(board.jobs.events.arrays, voters, jobs, moment, zeros_for(board))[:, 0]
    sizes = board.jobs.events.arrays.end[jobs] - board.jobs.events.arrays.start[jobs]
    by_people = shared / (np.sqrt(len(people.rows) * sizes) + SHRINK)
    scores = np.minimum((content + by_people) / 2, 1)
    order = np.lexsort((-board.posted[jobs], -scores))
    jobs, scores, is_by_people = jobs[order], scores[order], ((by_people > content) & (shared > 1))[order]
    if len(jobs) < page.stop:
        filling = newest(board, rules._replace(excluded=np.union1d(rules.excluded, jobs)), page.stop - len(jobs))
        jobs = np.concatenate([jobs, filling])
        scores, is_by_people = (np.pad(each, (0, len(filling))) for each in (scores, is_by_people))
    own_terms, cosines = set(terms.tolist()), field_cosines(board, tokens, 1, jobs[page])[:, 0]
    entries = zip(jobs[page].tolist(), cosines, is_by_people[page], strict=True)
    return jobs[page], scores[page], [_reason(wording, own_terms, *entry) for entry in entries]


def _reason(wording: Wording, terms: set[int], job: int, cosines: Array, is_by_people: bool) -> str:
    """What the titles share, and then the fields that are most alike."""
    clauses, names = ["chosen by the same people"] if is_by_people else [], wording.words.names
    strengths = cosines + (np.arange(len(cosines)) == wording.words.title_field)
    for position in np.argsort(-strengths, kind="stable").tolist():
        if cosines[position] >= SAME:
            clauses.append(wording.words.same(position))
        elif cosines[position] >= SIMILAR and wording.is_wordy[position]:
            clauses.append(f"similar {names[position]}")
        elif cosines[position] > 0 and (shared := wording.rarest_shared(job, terms, position)) and shared[1]:
            clauses.append(f"both mention '{shared[1]}'")
    return "; ".join(list(dict.fromkeys(clauses))[:2]) or NO_REASON
