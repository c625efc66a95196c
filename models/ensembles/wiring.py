"""The ensembles as a graph. Checked before any work starts, so it imports nothing heavy."""

from graphlib import CycleError, TopologicalSorter

from jobrec.models.registry import RECOMMENDERS
from jobrec.pipeline.errors import InputError
from jobrec.pipeline.settings.loading import suggest_choice
from jobrec.pipeline.settings.schema import Settings

RESERVED = ("final", "ranker")


def wiring(settings: Settings) -> dict[str, list[str]]:
    """Each ensemble's members, with every ensemble after those that it contains."""
    recommenders = {*RECOMMENDERS, *settings.models, *settings.use}
    members = {
        name: settings.use if node.members is None else node.members for name, node in settings.ensembles.items()
    }
    for name in (*settings.use, *members):
        if name in RESERVED or (name in members and name in recommenders):
            raise InputError(f"The name {name} is taken: give this model or ensemble another.")
    known = {*recommenders, *members}
    for name, own in members.items():
        for member in own:
            if member not in known:
                raise InputError(f"Ensemble {name}: unknown member {member}.{suggest_choice(member, known)}")
        for member in settings.ensembles[name].weights.keys() - own:
            raise InputError(
                f"Ensemble {name}: a weight for {member}, which is not a member.{suggest_choice(member, own)}"
            )
    try:
        return {name: members[name] for name in TopologicalSorter(members).static_order() if name in members}
    except CycleError as error:
        raise InputError(f"The ensembles form a cycle: {' -> '.join(error.args[1])}.") from None
