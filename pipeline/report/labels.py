"""The report's plain words for models, tasks and the two kinds of list."""

from typing import NamedTuple

from jobrec.pipeline.names import UNCAPPED
from jobrec.pipeline.report.makeup import NEW_DAYS, SMALL_EMPLOYER_JOBS


class Model(NamedTuple):
    label: str
    description: str


# By the name that the settings and metrics.json use. Every model and ensemble of the presets is here.
MODELS = {
    "final": Model("Published lists", "The chosen model's lists, after any exposure cap."),
    UNCAPPED: Model("Published lists, without the cap", "The chosen model's lists, before the exposure cap."),
    "ranker": Model(
        "Learned re-ranking",
        "Takes the best suggestions of every single model, and reorders them with boosted trees (XGBoost).",
    ),
    "personal": Model(
        "Re-ranking for returning users",
        "Learned re-ranking that is fitted only on users with a history. Its test score is for giving it to everyone.",
    ),
    "popular": Model("Recent popularity", "The jobs, or users, with the most positive events lately."),
    "nearby": Model("Popular nearby", "Recent popularity, weighted by where the user has looked or lives."),
    "interests": Model(
        "Kind of work", "Popular jobs with the words and attributes of the user's past jobs and profile."
    ),
    "newest": Model("Most recent first", "The newest jobs, or the users who were active most recently."),
    "past_interactions": Model("Visited before", "Pairs each user with the jobs that they have already acted on."),
    "past_impressions": Model("Shown before", "Pairs each user with the jobs that the site has already shown them."),
    "user_knn": Model("Similar users", "Jobs chosen by other users who chose the same jobs as this user."),
    "user_knn_impressions": Model(
        "Similar users (impressions only)", "Jobs shown to other users who were shown the same jobs as this user."
    ),
    "user_knn_crossed": Model(
        "Similar users (impressions and events)",
        "Jobs chosen by other users who were shown the same jobs as this user.",
    ),
    "item_knn": Model("Jobs viewed together", "Jobs that attract the same people as the jobs that the user chose."),
    "item_knn_impressions": Model(
        "Jobs shown together (impressions only)", "Jobs shown to the same people as the jobs that the user was shown."
    ),
    "item_knn_crossed": Model(
        "Jobs shown together (impressions and events)", "Jobs shown to the same people as the jobs that the user chose."
    ),
    "concept_profile": Model("Keywords from past jobs", "Jobs with the words that recur in the user's past jobs."),
    "embedding": Model("Similar in meaning", "Jobs whose embeddings resemble the user's past jobs and profile."),
    "concept_items": Model("Similar to past jobs", "Jobs whose text and attributes resemble the user's past jobs."),
    "profile_match": Model("Fits the profile", "Jobs that share words and attributes with the user's profile."),
    "dice": Model("Keyword overlap", "Jobs that share the most words with the user's profile and past jobs."),
    "user_knn_content": Model(
        "Users with similar interests", "Jobs chosen by other users whose past jobs have the same keywords."
    ),
    "pearson_knn": Model(
        "Users who rate alike", "Predicts a rating from similar users, allowing for each one's average rating."
    ),
    "pearson_knn_average": Model(
        "Users who rate alike (simple average)", "Predicts a rating as the weighted average of similar users' ratings."
    ),
    "adjusted_cosine_knn": Model("Jobs rated alike", "Predicts a rating from the user's ratings of similar jobs."),
    "baseline": Model("XING's 2016 baseline", "Fixed points for a matching role, discipline, industry and region."),
    "xgboost_baseline": Model("XING's 2017 baseline", "Small boosted trees on the fields that a user and a job share."),
    "fm": Model(
        "Learned preferences", "A factorization machine, which learns what kinds of users choose what kinds of jobs."
    ),
    "mf": Model("Learned preferences (ids only)", "Matrix factorization, which uses events but no profiles or text."),
    "xgboost": Model("Boosted trees", "An XGBoost classifier, in the thesis experiment."),
    "cf": Model("Behaviour blend", "Combines the models that go by what other users did (collaborative filtering)."),
    "cb": Model("Content blend", "Combines the models that go by the words and attributes of jobs and profiles."),
    "cf_cb": Model(
        "Behaviour and content blend", "Combines the behaviour blend, content blend and learned preferences."
    ),
    "stack": Model("Layered blend", "Combines the behaviour and content blend with popularity and past activity."),
    "linear": Model("Blend of all, fitted weights", "Combines all single models by rank, with fitted weights."),
    "evaluation_score": Model(
        "Blend of all, by track record", "Combines all single models, each weighted by how well it scored before."
    ),
    "weighted": Model("Blend of scores", "Adds up the scores of several models, with fitted weights."),
    "switching": Model(
        "First model with enough results", "Tries several models in order, until one fills enough places."
    ),
    "mixed": Model("Models taking turns", "Several models take turns to fill the next place in the list."),
    "cascade": Model("Shortlist, then reorder", "One model makes a shortlist, and another puts it in order."),
}

# How an ensemble of each kind combines its members.
BLEND_KINDS = {
    "linear": "votes by rank",
    "evaluation_score": "votes by track record",
    "weighted": "adds up scores",
    "switching": "uses the first with enough results",
    "mixed": "takes turns",
    "cascade": "shortlists, then reorders",
}

TASKS = {
    "Ingest": "Read a file",
    "MapIds": "Number the users and jobs",
    "Plan": "Check the events and set the folds",
    "JoinFeatures": "Match events to users and jobs",
    "EncodeFeatures": "Encode the features",
    "Split": "Build the folds",
    "ReadRelease": "Read the published model",
    "Train": "Train",
    "TrainFM": "Train",
    "Recommend": "Make lists",
    "Ensemble": "Fit the blends",
    "Ranker": "Train the re-ranking",
    "Select": "Choose the model to publish",
    "Evaluate": "Score the models",
    "Predict": "Make the published lists",
    "Classify": "Run the thesis experiment",
    "Audit": "Audit the lists by group",
    "LiveRanker": "Train the ranking of live lists",
    "EvaluateLive": "Score the live lists",
    "Export": "Write the outputs",
}

DIRECTIONS = {
    "jobs": {
        "title": "Jobs for each user",
        "targets": "users",
        "entries": "jobs",
        "entry": "job",
        "eligible": "open jobs",
        "baseline": "listing popular jobs",
        "lists": {"final": "These lists", "popular": "Popular jobs", "nearby": "Popular jobs near them"},
        "acted": {"clicked": "users who clicked", "applied": "users who applied", "acted": "users who acted on a job"},
        "found": {
            "clicked": "had a job that they clicked in their",
            "applied": "had a job that they applied to in their",
            "acted": "had such a job in their",
        },
        "scoring": "A user's list earns up to 100 points for holding jobs that they went on to act on, most of all "
        "near the top. This is the metric of the 2016 RecSys Challenge.",
    },
    "push": {
        "title": "Candidates for each job",
        "targets": "jobs",
        "entries": "users",
        "entry": "user",
        "eligible": "eligible users",
        "baseline": "listing the most active users",
        "lists": {"final": "These lists", "popular": "The most active users", "nearby": "Active users near the job"},
        "acted": {
            "clicked": "jobs that got a click",
            "applied": "jobs that got an application",
            "acted": "jobs that someone acted on",
        },
        "found": {
            "clicked": "had someone who clicked in their",
            "applied": "had an applicant in their",
            "acted": "had such a user in their",
        },
        "scoring": "A job's list earns points for each listed user who went on to act on the job, and loses points for "
        "each who only deleted it. This is the metric of the 2017 RecSys Challenge.",
    },
}

SHARES = {
    "new_postings": ("New postings", f"up for less than {NEW_DAYS} days"),
    "small_employers": ("Small employers", f"with at most {SMALL_EMPLOYER_JOBS} open jobs"),
    "new_users": ("New users", "with no events"),
}
VERDICTS = {
    "better": ("Clearly better", "than"),
    "unclear": ("No clear difference", "from"),
    "worse": ("Clearly worse", "than"),
}
NUMBERS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]


def model_label(name: str) -> str:
    """A name that the user made up is its own label."""
    return MODELS[name].label if name in MODELS else name


def task_label(task: str) -> str:
    """For example "Make lists: Similar users" for Recommend:user_knn."""
    family, _, subject = task.partition(":")
    if family not in TASKS:
        return task
    if not subject:
        return TASKS[family]
    return f"{TASKS[family]}: {subject if family == 'Ingest' else model_label(subject)}"
