"""One bench in one simulator, and the reading of what it left behind."""

import json
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from accel.flows.regression.plan import NOTES
from accel.flows.regression.result import Case
from accel.flows.verification.builds import first_error
from accel.flows.verification.launch import LOG, RESULTS

# A bench writes to its log every few seconds, once Numba has compiled the model.
SILENT_SECONDS = 300.0


@dataclass(eq=False)
class Job:
    suite: str
    folder: Path
    process: subprocess.Popen[bytes]
    stalled: bool = False

    def is_over(self) -> bool:
        """Tell whether the simulator has ended. One that has long been silent is stopped."""
        silent_seconds = time.time() - (self.folder / LOG).stat().st_mtime
        if self.process.poll() is None and silent_seconds > SILENT_SECONDS:
            self.stalled = True
            self.stop()
        return self.process.returncode is not None

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def cases(self) -> list[Case]:
        notes, results, status = self._notes(), self.folder / RESULTS, self.process.returncode
        found = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
        cases = [self._case(each, notes[each.attrib["name"]]) for each in found]
        if status or not results.exists():
            reason = first_error((self.folder / LOG).read_bytes())
            message = f"it ended early, with status {status}: {reason}"
            if self.stalled:
                message = f"time stood still for {SILENT_SECONDS:g} s, as in a combinational loop"
            cases.append(Case(self.suite, "the_simulator", "failed", message=message))
        return cases

    def _notes(self) -> dict[str, list[dict[str, Any]]]:
        path, notes = self.folder / NOTES, defaultdict(list)
        for note in map(json.loads, path.read_text().splitlines() if path.exists() else ()):
            notes[note["test"]].append(note)
        return notes

    def _case(self, element: ElementTree.Element, notes: list[dict[str, Any]]) -> Case:
        name, seconds = element.attrib["name"], float(element.attrib["time"])
        remark = "; ".join(note["remark"] for note in notes if "remark" in note)
        for failure in (*element.iter("failure"), *element.iter("error")):
            parts = failure.get("message") or failure.get("type"), remark, failure.text
            return Case(self.suite, name, "failed", seconds, "\n".join(filter(None, parts)))
        if element.find("skipped") is not None:
            return Case(self.suite, name, "skipped", seconds, remark)
        bins = {key: hit for note in notes for key, hit in note.get("coverage", {}).items()}
        return Case(self.suite, name, "passed", seconds, remark, bins)
