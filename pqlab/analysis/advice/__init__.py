"""Which configuration to deploy: security decides what is allowed, and the model ranks what is left."""

from pqlab.analysis.advice.measuring import GROUPS, SIGNATURES, check, confirm, survey
from pqlab.analysis.advice.onepager import page
from pqlab.analysis.advice.policy import POLICIES, Needs
from pqlab.analysis.advice.programs import configuration
from pqlab.analysis.advice.ranking import rank
from pqlab.analysis.advice.remedies import cures
from pqlab.analysis.advice.words import explain

__all__ = [
    "GROUPS", "POLICIES", "SIGNATURES", "Needs",
    "check", "configuration", "confirm", "cures", "explain", "page", "rank", "survey",
]  # fmt: skip
