"""Write a run's events into its history, and keep what the Temporal UI shows up to date."""

from typing import Any

from temporalio import workflow
from temporalio.common import SearchAttributeKey, SearchAttributeUpdate

from iterion_temporal import contracts
from iterion_temporal.lang.ir import JsonObject
from iterion_temporal.summary import Summary

from .details import describe

BOT = SearchAttributeKey.for_keyword(contracts.BOT)
STATUS = SearchAttributeKey.for_keyword(contracts.STATUS)
GATES = SearchAttributeKey.for_int(contracts.GATES)


class Journal:
    def __init__(self, summary: Summary) -> None:
        self.summary = summary
        self._events: list[JsonObject] = []
        self._shown: object = None

    def add(self, events: list[JsonObject]) -> None:
        for event in events:
            self.summary.add(event, workflow.time())
        self._events += events

    def page(self) -> JsonObject | None:
        """The unwritten events, for an activity's input to carry: that costs no extra write."""
        events, self._events = self._events, []
        if not events:
            return None
        return {"seq": self.summary.seq - len(events), "time": workflow.time(), "events": events}

    def write(self) -> None:
        """History keeps both changes, while the memo, which every listing returns, stays small."""
        if page := self.page():
            workflow.upsert_memo({contracts.JOURNAL: page})
            workflow.upsert_memo({contracts.JOURNAL: None})

    def show(self) -> None:
        summary, stored = self.summary, workflow.info().typed_search_attributes
        shown = (summary.status, [gate["id"] for gate in summary.gates], summary.refusal)
        if shown == self._shown:
            return
        self._shown = shown
        updates: list[SearchAttributeUpdate[Any]] = []
        if stored.get(STATUS) != summary.status:
            updates.append(STATUS.value_set(summary.status))
        if (stored.get(GATES) or 0) != len(summary.gates):
            updates.append(GATES.value_set(len(summary.gates)))
        if updates:
            workflow.upsert_search_attributes(updates)
        workflow.set_current_details(describe(workflow.info().workflow_id, summary))
