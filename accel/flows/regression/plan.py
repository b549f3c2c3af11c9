"""What passes between ``accel regress`` and the benches inside a simulator."""

from pydantic import BaseModel

PLAN_VARIABLE = "ACCEL_REGRESSION"
NOTES = "notes.jsonl"
"""A line of JSON for each thing that a test has to say: its coverage, or why it was skipped."""


class Plan(BaseModel):
    manifest: str
    seed: int = 0
    thorough: bool = False

    def environment(self) -> dict[str, str]:
        return {PLAN_VARIABLE: self.model_dump_json()}
