"""The fixed columns and codes of the two XING layouts."""

MISSING = ("NULL", "null")
TERM_LISTS = ("jobroles", "title", "tags")
LISTS = (*TERM_LISTS, "edu_fieldofstudies")
CODES_WITH_UNKNOWN = (
    "career_level",
    "discipline_id",
    "industry_id",
    "region",
    "employment",
    "edu_degree",
    "experience_years_experience",
    "experience_years_in_current",
)
CATEGORIES = (*CODES_WITH_UNKNOWN, "country", "experience_n_entries_class", "wtcj", "premium", "is_paid")
UNKNOWN = "0"

# Enough of each header to tell XING's files from an export that shares only a name or two.
USER_COLUMNS = frozenset({"jobroles", "career_level", "discipline_id", "industry_id", "experience_n_entries_class"})
ITEM_COLUMNS = frozenset({"title", "career_level", "discipline_id", "industry_id", "tags"})
ONLY_IN_2017 = frozenset({"wtcj", "premium", "is_paid"})
