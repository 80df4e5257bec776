"""The budget as a hard limit.

IBM stops a job at its `max_execution_time`. All of that time counts as spent until IBM states the
charge, so the jobs of all workers together can never pass the budget.
"""

from __future__ import annotations

import math
import time
from contextlib import suppress

from hqnn.backends.ibm.ledger import Job, Ledger
from hqnn.backends.ibm.runtime import PAUSES, POLL_SECONDS, Device, NotFoundError, connect
from hqnn.backends.ibm.usage import LONGEST_JOB_SECONDS, Usage, check_budget, device_time, is_rehearsal
from hqnn.errors import UserError
from hqnn.wording import count

# A job that is stopped is paid for and gives nothing, so its limit is well above its estimate.
_MARGIN_FACTOR = 2
_MARGIN_SECONDS = 10
_SHARE_OF_WHAT_IS_LEFT = 0.1


def reserve(ledger: Ledger, jobs: list[Job], budget: float) -> None:
    """Record all jobs of a batch, each with its limit, or none if they would pass the budget."""
    ours, pauses = jobs[0].content, iter(PAUSES)
    while True:
        is_shared = settle_all(ledger, jobs[0].account, ours)
        with ledger.lock("budget"):
            earlier = ledger.jobs()
            likely = [_likely_seconds(job, earlier) for job in jobs]
            rows = sum(job.executions for job in jobs)
            needed = Usage(len(jobs), rows, rows * jobs[0].shots, sum(likely))
            check_budget(needed, budget, sum(job.likely_seconds for job in earlier), ledger.folder)
            left = budget - sum(job.seconds for job in earlier)
            holding = [job for job in earlier if job.seconds > job.likely_seconds]
            # Another worker's job gives its margin back when it ends, however long the queue.
            pause = POLL_SECONDS if is_shared else next(pauses, None)
            if not holding or pause is None or sum(map(_with_margin, likely)) <= left:
                for job, limit in zip(jobs, _limits(likely, left, budget, holding), strict=True):
                    job.seconds = job.limit = limit
                    ledger.add(job)
                return
        time.sleep(pause)


def _likely_seconds(job: Job, earlier: list[Job]) -> float:
    """The estimate, unless such a job has been charged more, or was stopped at its limit."""
    return max([job.estimate, *(other.reported for other in earlier if other.size == job.size)])


def _with_margin(seconds: float) -> int:
    return math.ceil(_MARGIN_FACTOR * seconds + _MARGIN_SECONDS)


def _limits(likely: list[float], left: float, budget: float, holding: list[Job]) -> list[int]:
    """Whole seconds, as IBM takes them, that sum to no more than `left`."""
    least = [round(seconds) for seconds in likely]
    if (spare := left - sum(least)) < 0:
        ids = ", ".join(job.id or job.tag for job in holding)
        reason = (
            f"IBM has not yet stated the charge of {count(len(holding), 'job')} ({ids}), so the most that "
            "they can cost counts as spent. Run the same command later, or raise"
            if holding
            else "Raise"
        )
        raise UserError(
            f"backend.budget_seconds={budget:g} leaves {device_time(max(left, 0))}, so nothing was "
            f"submitted: this needs {sum(least)} s. {reason} the budget to {math.ceil(budget - spare)}."
        )
    limits = []
    for seconds, at_least in zip(likely, least, strict=True):
        share = seconds / sum(likely)
        ample = max(_with_margin(seconds), int(left * share * _SHARE_OF_WHAT_IS_LEFT))
        limits.append(min(ample, at_least + int(spare * share), LONGEST_JOB_SECONDS))
    return limits


def settle(ledger: Ledger, job: Job, device: Device) -> None:
    """Book the charge of a job that has ended. If IBM cannot say yet, the next purchase asks again."""
    if job.settled:
        return
    with suppress(UserError):
        reported, is_final = device.charge(job)
        # An older record of a collected job has the charge already, or else too low an estimate.
        is_floor = not is_final or (job.limit is None and job.state == "collected")
        seconds = max(job.seconds, reported) if is_floor else reported
        ledger.update(job, seconds=seconds, reported=reported, settled=is_final)


def write_off(ledger: Ledger, job: Job) -> None:
    """IBM no longer knows the job, so its charge cannot be learned, and what is booked stays."""
    if job.state == "open" and is_rehearsal(job.device):
        ledger.release(job)
    else:
        ledger.update(job, settled=True)


def trace(ledger: Ledger, job: Job, device: Device, pauses: tuple[float, ...] = ()) -> None:
    """Learn by its tag whether a job whose submission went unanswered has arrived."""
    if ids := device.tagged(job.tag, pauses):
        ledger.update(job, id=ids[0])
    else:
        ledger.release(job)


def settle_all(ledger: Ledger, account: str | None, ours: str = "") -> bool:
    """Bring the books up to date, as far as IBM answers. True if another worker waits for a job."""
    is_shared = False
    for job in (job for job in ledger.jobs() if not job.settled):
        with ledger.unattended(job, ours) as unattended, suppress(UserError):
            if not unattended:
                is_shared = True
                continue
            ledger.refresh(job)
            _follow_up(ledger, job, account if job.limit is None else job.account)
    return is_shared


def _follow_up(ledger: Ledger, job: Job, account: str | None) -> None:
    device = connect(job.device, account)
    if job.id is None:
        trace(ledger, job, device)
    try:
        if job.id and device.has_ended(job.id):
            settle(ledger, job, device)
    except NotFoundError:
        write_off(ledger, job)
