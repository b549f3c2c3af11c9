"""What needs no simulator: a bundle's files agree with each other, and with a design."""

import re
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

import numpy as np

from accel.design.sharing import shareable
from accel.flows.bundle.render import derived_files, templates_digest
from accel.flows.bundle.shipment import Shipment, shown_meanings
from accel.flows.bundle.stored import BundleError, StoredBundle, reading, verilog_tables
from accel.flows.bundle.target import Target
from accel.isa.counters import DATA_COUNTERS
from accel.isa.registers import shown_registers
from accel.kernels.ir import Role
from accel.kernels.stored import kernel_to_data

Numbers = dict[str, list[Any]]

_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_NUMBER = re.compile(r"-?\b(?:0x[0-9A-Fa-f]+|\d[\d.]*(?:e[-+]?\d+)?|DBL_MAX)")
_REGISTERS = (
    "identity",
    "build",
    "status",
    "irq_enable",
    "control",
    "start",
    "abort",
    "noise_state",
)


def check_files(bundle: StoredBundle, verilog: bytes) -> None:
    """Raise ``BundleError`` unless all that ``bundle`` says twice is the same both times."""
    prefix, shipment = bundle.prefix, bundle.shipment
    image, register_map = f"{prefix}_image.json", f"{prefix}_map.json"
    with reading(register_map):
        _check_map(bundle)
        macros = _macros_of(bundle)
    with reading(image):
        stated = {key: [shipment.image[key]] for key in ("format", "build", "layout")}
        stated |= {"caps": shipment.image["caps"], "frozen": [shipment.image["frozen"]]}
        _agree(image, stated, register_map, _image_keys(shipment))
        fields = _fields_of(bundle)
    with reading(name := f"{prefix}_image.c"):
        _agree(name, _read_fields(bundle.files[name].decode()), image, fields)
    with reading(name := f"{prefix}_regs.h"):
        _agree(name, _read_macros(bundle.files[name].decode(), prefix), register_map, macros)
    with reading(name := f"{prefix}_manifest.json"):
        found = {"mode": [bundle.mode], "top": [bundle.manifest["top"]]}
        _agree(name, found, register_map, {"mode": [shipment.mode], "top": [shipment.top]})
        if bundle.standalone and not shipment.map["stream"]:
            raise ValueError("a standalone build has a stream port")
    if same_templates(bundle):
        with reading(register_map):
            derived = derived_files(shipment, prefix)
        for name, text in derived.items():
            if bundle.files[name] != text.encode():
                raise BundleError(f"{name} is not what {register_map} and {image} give")
    if bundle.tables is not None:
        for name, _ in sorted(verilog_tables(verilog).items() ^ bundle.tables.items()):
            raise BundleError(f"the Verilog's {name} does not hold the words that were built in")


def same_templates(bundle: StoredBundle) -> bool:
    """Tell whether this accel would write the bundle's headers and drivers byte for byte."""
    return bundle.manifest.get("templates_sha256") == templates_digest()


def check_design(bundle: StoredBundle, target: Target, *, learnt_elsewhere: bool) -> None:
    """Raise ``BundleError`` unless ``bundle`` is ``target``'s, whichever compiler made it.

    With ``learnt_elsewhere``, its weights and state come from a checkpoint that we were not given.
    """
    shipment, kernel, design = bundle.shipment, target.program.kernel, target.design
    ours = shareable(design.model_dump(mode="json", exclude_none=True))

    # A bundle of format 1 has another compiler's program and settings, so its keys stand for those.
    released = bundle.manifest["format"] == 1
    sections = ("hardware", "interface", *("network", "learning", "prediction") * released)

    def keys(values: Mapping[str, Any]) -> Numbers:
        found = {f"{x}.{key}": [v] for x in sections for key, v in values.get(x, {}).items()}
        return {key: each for key, each in found.items() if key != "hardware.operand_bits"}

    with reading(f"{bundle.prefix}_manifest.json"):
        found, expected = keys(bundle.manifest["design"]), keys(ours)
    # A key that an earlier release lacked is at its default.
    given = keys(design.model_dump(exclude_unset=True))
    expected = {key: value for key, value in expected.items() if key in found or key in given}
    for numbers, each in ((found, shipment.kernel), (expected, kernel)):
        numbers["hardware.operand_bits"] = [each.format.operand_bits]
    found["caps"], expected["caps"] = list(shipment.loops.values()), list(kernel.caps)
    if design.deploy.mode:
        found["deploy.mode"], expected["deploy.mode"] = [bundle.mode], [design.deploy.mode]
    for key, value in (target.scaling.keys if target.scaling else {}).items():
        found[key], expected[key] = (
            np.ravel(v).tolist() for v in (bundle.scaling.keys[key], value)
        )
    roles = [Role.SETTING] if learnt_elsewhere else [Role.WEIGHT, Role.SETTING, Role.STATE]
    for buffer in kernel.stored(*roles):
        if released and buffer.role != Role.WEIGHT:
            continue
        found[buffer.name] = np.ravel(shipment.words.get(buffer.name, [])).tolist()
        expected[buffer.name] = target.words[buffer.name].ravel().tolist()
    source = f"{design.name}{' with that checkpoint' * (not learnt_elsewhere and bundle.trained)}"
    _agree("the bundle beside the Verilog", found, source, expected)
    theirs, own = (kernel_to_data(each)["operations"] for each in (shipment.kernel, kernel))
    if theirs != own and not released:
        raise BundleError(f"the bundle beside the Verilog runs another program than {design.name}")


def _agree(name: str, found: Numbers, source: str, expected: Numbers) -> None:
    for key, values in expected.items():
        pairs = zip_longest(found.get(key, []), values, fillvalue="missing")
        for at, (theirs, ours) in enumerate(pairs):
            if theirs != ours:
                place = f"{key}[{at}]" if len(values) > 1 else key
                raise BundleError(f"{place} is {theirs} in {name}, but {ours} in {source}")


def _check_map(bundle: StoredBundle) -> None:
    """The map decides what is compared, so it must leave nothing out."""
    kernel, register_map, costs = bundle.shipment.kernel, bundle.shipment.map, bundle.shipment.costs
    if not re.fullmatch(r"[a-z][a-z0-9_]*", bundle.prefix):
        raise ValueError(f"{bundle.prefix!r} is no prefix")
    if lacking := set(_REGISTERS) - register_map["registers"].keys():
        raise KeyError(min(lacking))
    found = {key: [register_map[key]] for key in ("top", "word_bits", "frac_bits")}
    expected: Numbers = {key: [getattr(kernel.format, key)] for key in ("word_bits", "frac_bits")}
    expected["top"] = [f"{bundle.prefix}_top"]
    found["buffers"] = sorted(register_map["buffers"])
    expected["buffers"] = sorted(buffer.name for buffer in kernel.stored())
    for name, view in {"state": kernel.state, "action": kernel.action}.items():
        found[name], expected[name] = [register_map[name]["columns"]], [view.columns]
    for buffer in kernel.stored():
        place = register_map["buffers"].get(buffer.name, {})
        found[f"{buffer.name}'s shape"] = [place.get("length"), place.get("columns")]
        expected[f"{buffer.name}'s shape"] = [buffer.length, buffer.columns]
    for kind, meanings in shown_meanings(kernel).items():
        found[f"shown {kind}"] = list(register_map.get("shown", {}).get(kind, ()))
        expected[f"shown {kind}"] = list(meanings)
    if (
        lacking := shown_registers(**shown_meanings(kernel)).keys()
        - register_map["registers"].keys()
    ):
        raise KeyError(min(lacking))
    if flags := expected["shown flags"]:
        found["kernel_status"] = list(register_map["registers"]["kernel_status"]["bits"])
        expected["kernel_status"] = flags
    if costs:
        found["counters"] = sorted(register_map["counters"].keys() - DATA_COUNTERS)
        expected["counters"] = sorted(costs.counters)
    _agree(f"{bundle.prefix}_map.json", found, "the kernel", expected)


def _image_keys(shipment: Shipment) -> Numbers:
    return {key: [shipment.map[key]] for key in ("format", "build", "layout")} | {
        "caps": [cap["value"] for cap in shipment.map["caps"].values()],
        "frozen": [shipment.mode == "frozen"],
    }


def _fields_of(bundle: StoredBundle) -> Numbers:
    """Return the fields that the C image should have."""
    shipment, image = bundle.shipment, bundle.shipment.image
    columns = shipment.map["windows"]["program"]["columns"]
    if any(len(row) != columns for row in image["program"]):
        raise ValueError(f"an instruction has {columns} words")
    words = [shipment.words[name].T.ravel() for name in shipment.map["buffers"]]
    return {
        **{key: [image[key]] for key in ("build", "layout", "noise_state", "frozen")},
        **{name: [cap] for name, cap in zip(shipment.map["caps"], image["caps"], strict=True)},
        "program": [word for row in image["program"] for word in row],
        "words": np.concatenate(words).tolist(),
    }


def _read_fields(source: str) -> Numbers:
    """Return the numbers after each ``.name =``. Anything else in the initialiser is an error."""
    _, *parts = re.split(r"\.(\w+) *=", _COMMENT.sub("", source))
    fields: Numbers = {}
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        numbers = re.sub(r"[{},;]", " ", text).split()
        fields.setdefault(name, []).extend(int(each.removesuffix("u"), 0) for each in numbers)
    # Older images leave it out, which in C makes it 0.
    return {"frozen": [0]} | fields


def _macros_of(bundle: StoredBundle) -> Numbers:
    """Return the numbers in each macro that every release's header has, without the prefix."""
    register_map, windows = bundle.shipment.map, bundle.shipment.map["windows"]
    same = ("identity", "build", "layout", "address_bits", "word_bits", "frac_bits", "max_cap")
    macros: dict[str, Any] = {
        **{key: register_map[key] for key in (*same, "worst_step_cycles", "fixed_cycles")},
        "states": register_map["state"]["columns"],
        "actions": register_map["action"]["columns"],
        "has_stream": register_map["stream"],
        "reg_action": register_map["action"]["address"],
        "reg_counters": min(register_map["counters"].values()),
        "program_address": windows["program"]["address"],
        "program_row_bytes": windows["program"]["row_bytes"],
        "instruction_words": windows["program"]["columns"],
        "instructions": len(bundle.shipment.image["program"]),
        "stored_words": sum(words.size for words in bundle.shipment.words.values()),
        "weight_words": 0,
        "buffer_table": [],
    }
    for name in ("state", "reward", "value", "rate_limited_from"):
        macros[f"{name}_address"] = register_map[name]["address"] if register_map[name] else []
    for name, cap in register_map["caps"].items():
        macros |= {name: cap["value"], f"{name}_cycles": cap["iteration_cycles"]}
    for name, register in register_map["registers"].items():
        macros[f"reg_{name}"] = register["address"]
        macros |= {f"{name}_{bit}": [1, at] for bit, at in register["bits"].items()}
    for name, each in register_map["buffers"].items():
        window, shape = windows[each["window"]], (each["length"], each["columns"])
        place = each["address"], window["row_bytes"], window["columns"]
        macros["buffer_table"] += [*place, *shape, each["role"] == "weight"]
        macros[f"buffer_{name}_words"] = shape[0] * shape[1]
        macros["weight_words"] += shape[0] * shape[1] * (each["role"] == "weight")
    units = register_map["scaling"] or {}
    macros |= {key: value for key, value in units.items() if key.endswith(("_offset", "_scale"))}
    if "rest_action" in register_map:
        stated = ["action_choices"] if units["action_choices"] else ["action_low", "action_high"]
        macros |= {key: units[key] for key in stated} | {"rest_action": register_map["rest_action"]}
    counters = sorted(register_map["counters"], key=register_map["counters"].get)
    macros["enum counter"] = [name.upper() for name in counters]
    shown = register_map.get("shown", {})
    macros["enum shown"] = [name.upper() for names in shown.values() for name in names]
    macros["enum buffer"] = [name.upper() for name in register_map["buffers"]]
    return {
        key.upper(): value if isinstance(value, list) else [value] for key, value in macros.items()
    }


def _read_macros(header: str, prefix: str) -> Numbers:
    def number(text: str) -> float | None:
        return None if "DBL_MAX" in text else int(text, 16) if "x" in text else float(text)

    header, start = _COMMENT.sub("", header).replace("\\\n", ""), f"{prefix.upper()}_"
    defined = re.findall(rf"^#define {start}(\w+) (.*)", header, re.MULTILINE)
    macros = {name: list(map(number, _NUMBER.findall(text))) for name, text in defined}
    for kind in ("COUNTER", "SHOWN", "BUFFER"):
        macros[f"ENUM {kind}"] = re.findall(rf"^ +{start}{kind}_(\w+),", header, re.MULTILINE)
    return macros
