"""The mark in the header of every shape that kdcli writes.

It is one line, such as `kdcli aligned mark=1 poses=rigid-0c1f53a7be2d9046 size=4.25`.
"""

import hashlib
import re
from typing import NamedTuple

from kdcli.errors import KdcliError

MARK_VERSION = 1
MARK_KEY = "kdcli_mark"  # the array that holds it in an NPZ file
_LINE = re.compile(r"(?m)^(?:comment |# )?kdcli (\w+)((?: \w+=[\w.+-]+)*)")
_SEARCHED_BYTES = 512


class Mark(NamedTuple):
    """A file that kdcli did not write has the empty mark. A shape made in Python has none."""

    role: str = ""  # "aligned", "fit", "mean", "axis", "witness", "counterexample" or "saved"
    poses: str = ""  # names the set of poses that an alignment gave, if any did
    size: float = 0.0  # the RMS radius as scanned
    template: str = ""  # equal for fits of one template, and for the means or axes of one study
    version: int = MARK_VERSION  # 0 for the bare role, which is all that version 0.2.0 wrote

    @classmethod
    def found_in(cls, head: bytes) -> "Mark":
        if not (b"kdcli " in head and (line := _LINE.search(head[:_SEARCHED_BYTES].decode("l1")))):
            return cls(version=0)
        facts = dict(word.split("=") for word in line[2].split())
        try:
            version, size = int(facts.get("mark", 0)), float(facts.get("size", 0))
        except ValueError:
            return cls(version=0)
        if version > MARK_VERSION:
            raise KdcliError(f"its mark is of version {version}, from a later kdcli; upgrade kdcli")
        return cls(line[1], facts.get("poses", ""), size, facts.get("template", ""), version)

    @property
    def family(self) -> tuple[str, str, str]:
        """Equal for shapes that may share a folder."""
        return self.role, self.poses, self.template

    def line(self) -> str:
        facts = {"poses": self.poses, "size": self.size, "template": self.template}
        known = "".join(f" {name}={value}" for name, value in facts.items() if value)
        return f"kdcli {self.role} mark={MARK_VERSION}{known}"


def digest(*facts: object) -> str:
    """A short name that is equal for equal facts."""
    return hashlib.sha256(" ".join(map(str, facts)).encode(errors="replace")).hexdigest()[:16]
