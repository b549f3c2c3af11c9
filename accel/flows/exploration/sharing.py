"""A sweep as it stands in its folder, which people hand on: no option's text, no absolute path."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from accel.design import ControlDesign, Design, with_settings
from accel.design.sharing import shareable, withheld
from accel.flows.exploration.choice import Choice, Finalist
from accel.flows.exploration.grid import values_by_key
from accel.flows.exploration.result import Exploration
from accel.plants.files import local_module
from accel.support.sources import named_file, with_file
from accel.training.design_file import design_text

_WITHHELD = "withheld, as it may quote a path or an option; run the sweep again to see it"
_ABSOLUTE_PATH = re.compile(r"(?<![\w.)\]])/[^\s/]|\b[A-Za-z]:\\")


def shared_setting(key: str, value: Any) -> Any:
    """Return the value of a dotted design key as ``shareable`` leaves it."""
    if isinstance(value, dict):
        return {name: shared_setting(f"{key}.{name}", each) for name, each in value.items()}
    section, _, name = key.partition(".")
    if f"{key}.".startswith("plant.options."):
        return withheld(value)
    return shareable({section: {name: value}})[section][name] if isinstance(value, str) else value


def shared(result: Exploration) -> Exploration:
    """Return ``result`` with nothing private in its settings and messages."""
    axes = [[_shared_settings(step) for step in axis] for axis in result.axes]
    varied = values_by_key(axes)
    given = result.design.plant.options if isinstance(result.design, ControlDesign) else {}
    has_text = withheld(given) != given or any(
        varied[key] != values for key, values in result.varied.items() if key.startswith("plant")
    )

    def message(text: str) -> str:
        # A plant may cut or change a text as it quotes it, so none can be searched for.
        return _WITHHELD if has_text or _ABSOLUTE_PATH.search(text) else text

    points = {
        each.index: replace(each, settings=_shared_settings(each.settings))
        for each in result.points
    }

    def finalist(tried: Finalist) -> Finalist:
        routed, checked = tried.synthesis, tried.verification
        # With no result, the miss is the error that a tool or the plant raised.
        raised = {"synthesis": routed is None, "verification": checked is None}
        return replace(
            tried,
            point=points[tried.point.index],
            synthesis=routed and replace(routed, logs=Path(routed.logs).name),
            missed={
                key: message(why) if raised.get(key) else why for key, why in tried.missed.items()
            },
        )

    def choice(own: Choice) -> Choice:
        tried = list(map(finalist, own.finalists))
        swaps = [(str(each), str(points[each.index])) for each in result.points]
        for before, after in zip(own.finalists, tried, strict=True):
            swaps += zip(before.missed.values(), after.missed.values(), strict=True)
        blocked = dict(own.blocked)
        for key in blocked:
            for private, public in swaps:
                blocked[key] = blocked[key].replace(private, public)
        return Choice(own.best and points[own.best.index], tried, blocked)

    return replace(
        result,
        axes=axes,
        points=list(points.values()),
        failed=[
            replace(each, settings=_shared_settings(each.settings), error=message(each.error))
            for each in result.failed
        ],
        choice=result.choice and choice(result.choice),
    )


def without_paths(data: Any) -> Any:
    """Return JSON data with each text that holds an absolute path withheld."""
    if isinstance(data, dict):
        return {key: without_paths(each) for key, each in data.items()}
    if isinstance(data, list | tuple):
        return list(map(without_paths, data))
    private = isinstance(data, str | Path) and _ABSOLUTE_PATH.search(str(data))
    return _WITHHELD if private else data


def shared_design_text(path: Path, design: Design, note: str) -> str:
    """Return a design file for ``path``. Text that the user's own file cannot give is withheld."""
    for section in ("plant", "algorithm"):
        name = getattr(getattr(design, section, None), "name", None) or ""
        if file := named_file(name, design.folder):
            relative = os.path.relpath(file.resolve(), design.folder.resolve())
            design = with_settings(design, {f"{section}.name": with_file(name, relative)})
    document: Any = tomlkit.parse(design_text(path, design, note))
    if isinstance(design, ControlDesign):
        options = document.get("plant", {}).get("options", {})
        for key in list(options):
            if (public := withheld(design.plant.options[key])) != design.plant.options[key]:
                options[key] = public
        local = local_module(design)
        if local and design.file and design.file.parent.resolve() == local.root:
            document["plant"]["options_from"] = os.path.relpath(design.file, path.absolute().parent)
    return tomlkit.dumps(document)


def _shared_settings(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: shared_setting(key, value) for key, value in settings.items()}
