"""Which paid jobs may answer a batch, so that nothing is bought twice and independent shots stay so."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hqnn.backends.ibm.ledger import Job, Ledger, Payer

# Radians. Another processor rounds float32 otherwise; no job has the shots to resolve this.
SAME_ANGLE = 5e-5


class Order(NamedTuple):
    """What a batch asks for. The first three are as in `Job`."""

    content: str
    structure: str
    draw: str
    angles: np.ndarray
    has_weights: bool


@dataclass
class Buyer:
    """One model's run against a ledger."""

    ledger: Ledger
    payer: Payer
    used: set[str] = field(default_factory=set)  # the jobs whose shots it has seen

    def runs(self, job: Job, order: Order) -> bool:
        """Whether `job` runs its rows of the order."""
        if job.content == order.content:
            return True
        angles = self.ledger.angles(job) if job.structure == order.structure else None
        return angles is not None and np.allclose(angles, order.angles[job.rows], rtol=0, atol=SAME_ANGLE)

    def may_use(self, job: Job, order: Order) -> bool:
        """Whether its shots are ours. Those of another seed, or of another step of this run, are not."""
        if job.state == "failed":
            return False
        if job.draw == order.draw:
            return True
        if job.name in self.used:
            return False
        if not self.payer:  # an unseeded script takes over the job that it left behind
            return job.state == "open" and not job.payer
        # An evaluation's draw follows from the last bits of the weights, so a trial is known by its
        # settings. Where they were not recorded, equal weights tell that the seed is the same.
        return job.is_for(self.payer) or (job.is_from_unknown_trial and order.has_weights)

    def claim(self, job: Job, order: Order) -> None:
        """Record whose shots these are now, so that no one else takes them."""
        self.used.add(job.name)
        if isinstance(job.payer, str):
            self.ledger.save_angles(job, order.angles[job.rows])
        elif job.draw == order.draw:
            return
        self.ledger.update(job, draw=order.draw, payer=self.payer, structure=order.structure)
