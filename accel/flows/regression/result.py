"""What a regression found, for people, for scripts and as JUnit."""

import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

Outcome = Literal["passed", "failed", "skipped"]
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd]")


@dataclass(frozen=True)
class Case:
    suite: str
    name: str
    outcome: Outcome
    seconds: float = 0.0
    message: str = ""
    """Why it failed or was skipped, or what it measured."""
    coverage: dict[str, bool] = field(default_factory=dict)
    """Each situation that it set out to reach, and whether it did. Empty unless it passed."""


@dataclass(frozen=True, kw_only=True)
class Regression:
    design: str
    simulator: str
    seed: int
    tests: tuple[Case, ...]
    edited: bool
    """The Verilog is not the file that the bundle's manifest lists."""
    folder: Path

    @property
    def junit(self) -> Path:
        return self.folder / "junit.xml"

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(test.outcome for test in self.tests)
        return {"passed": found["passed"], "failed": found["failed"], "skipped": found["skipped"]}

    @property
    def passed(self) -> bool:
        return self.counts["passed"] > 0 and not self.counts["failed"]

    @property
    def coverage(self) -> dict[str, bool]:
        return {f"{t.suite}: {name}": hit for t in self.tests for name, hit in t.coverage.items()}

    def as_dict(self) -> dict[str, Any]:
        derived = ("passed", "counts", "coverage", "junit")
        return {name: getattr(self, name) for name in derived} | asdict(self)

    def as_junit(self) -> str:
        def totals(tests: list[Case]) -> dict[str, str]:
            found = Counter(test.outcome for test in tests)
            counts = {"tests": len(tests), "failures": found["failed"], "skipped": found["skipped"]}
            seconds = sum(test.seconds for test in tests)
            return {key: str(n) for key, n in counts.items()} | {"time": f"{seconds:.3f}"}

        root = ElementTree.Element("testsuites", totals(list(self.tests)), name=self.design)
        for suite, tests in self._suites().items():
            group = ElementTree.SubElement(root, "testsuite", totals(tests), name=suite)
            for test in tests:
                case = ElementTree.SubElement(group, "testcase", classname=suite, name=test.name)
                case.set("time", f"{test.seconds:.3f}")
                if test.outcome != "passed":
                    tag = "failure" if test.outcome == "failed" else "skipped"
                    summary = test.message.partition("\n")[0]
                    ElementTree.SubElement(case, tag, message=summary).text = test.message
        ElementTree.indent(root)
        return _NOT_IN_XML.sub("?", ElementTree.tostring(root, "unicode")) + "\n"

    def __str__(self) -> str:
        counts = ", ".join(f"{count} {name}" for name, count in self.counts.items())
        verdict = "PASSED" if self.passed else "FAILED"
        lines = [f"{verdict}  {self.design} on {self.simulator}, seed {self.seed}: {counts}"]
        lines += ["  the Verilog is not the file that the manifest lists"] * self.edited
        for suite, tests in self._suites().items():
            ran = [test.outcome == "passed" for test in tests if test.outcome != "skipped"]
            lines.append(f"  {suite}: {f'{sum(ran)} of {len(ran)} passed' if ran else 'not run'}")
            for test in tests:
                if summary := test.message.partition("\n")[0]:
                    lines.append(f"    {test.outcome}: {test.name}: {summary:.200}")
        holes = [name for name, hit in self.coverage.items() if not hit]
        lines.append(f"  coverage: {len(self.coverage) - len(holes)} of {len(self.coverage)} bins")
        lines += [f"    not hit: {name}" for name in holes]
        return "\n".join([*lines, f"  JUnit, coverage and logs: {self.folder}"])

    def _suites(self) -> dict[str, list[Case]]:
        suites = dict.fromkeys(test.suite for test in self.tests)
        return {suite: [test for test in self.tests if test.suite == suite] for suite in suites}
