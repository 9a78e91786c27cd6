"""Applies `next_plan` to the obstacles of some runs, and collects the notes on them."""

from __future__ import annotations

from stochad._estimate.diagnostics import Notes, joined, notes_on, refusal
from stochad._estimate.plan import Plan, Transition, next_plan
from stochad._obstacles import Obstacle


class Planner:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.notes: Notes = ()
        self._passed: set[Obstacle] = set()  # A loop may meet one at every step.

    def passes(self, obstacle: Obstacle) -> bool:
        """Say whether a run may go on past an obstacle. Raise if no plan would get past it."""
        if obstacle in self._passed:
            return True
        if self._transition(obstacle).plan != self.plan:
            return False
        self._passed.add(obstacle)
        self.notes = joined(self.notes, notes_on(self.plan, obstacle))
        return True

    def replan(self, obstacle: Obstacle) -> bool:
        """Move on to the plan that an obstacle calls for. Say whether earlier samples count."""
        transition = self._transition(obstacle)
        self.notes = joined(self.notes, notes_on(self.plan, obstacle))
        self.adopt(transition.plan)
        return transition.keeps_because is not None

    def adopt(self, plan: Plan) -> None:
        self.plan, self._passed = plan, set()

    def _transition(self, obstacle: Obstacle) -> Transition:
        if (transition := next_plan(self.plan, obstacle)) is None:
            raise refusal(obstacle, self.plan.for_gpu)
        return transition
