"""Is a query new? Its gap to the nearest member is ranked among the members' own gaps."""

import numpy as np

from kdcli.analysis.permanova import SIGNIFICANT
from kdcli.arrays import Bools, Floats


def novelty_p(gaps: Floats, members_gaps: Floats) -> Floats:
    """The chance that one more member would lie at least this far from all the others."""
    smaller = np.searchsorted(np.sort(members_gaps), gaps)
    return (1 + len(members_gaps) - smaller) / (1 + len(members_gaps))


def is_novel(p_values: Floats, members: int) -> Bools:
    """Among under 19 members no rank is rare enough, so there the very last one counts."""
    return p_values <= max(SIGNIFICANT, 1 / (1 + members))
