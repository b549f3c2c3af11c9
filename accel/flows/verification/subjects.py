"""What a run is given to check: a design's fresh Verilog, a user's file, or a bundle."""

from codecs import BOM_UTF8
from dataclasses import dataclass, field
from pathlib import Path

from accel.design import ControlDesign, Design, algorithm_of, with_settings
from accel.flows.bundle.shipment import Shipment
from accel.flows.bundle.stored import StoredBundle, manifests_in, read_bundle, reading
from accel.flows.bundle.target import Target
from accel.flows.verification.agreement import check_design, check_files, same_templates
from accel.flows.verification.sources import on_longest_path
from accel.isa.sample import Source, random_samples
from accel.kernels.values import worst_case_words
from accel.support.errors import AccelError, check_seed
from accel.support.files import digest

# A bundle's first steps run as it ships; the rest are not frozen, whatever its mode.
_SHIPPED_STEPS = 2


@dataclass(frozen=True, kw_only=True)
class Subject:
    name: str
    verilog: bytes
    shipment: Shipment
    built_in: bool
    """The Verilog holds ``shipment`` from power-up, so loading it would hide a fault there."""
    source_name: str
    samples: Source
    shipped_steps: int = 0
    ships: bool = False
    """The Verilog is a bundle's, so it is a difference if it does not compile."""
    files: tuple[str, ...] = ()
    """Those of a bundle that have been checked."""
    not_covered: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if "mac" not in self.shipment.map["counters"]:
            self.not_covered.append(
                "operations and memory accesses: with hardware.lean, the chip does not count them"
            )


def of_bundle(manifest: Path, seed: int) -> Subject:
    """Raise ``BundleError`` if the files disagree."""
    bundle = read_bundle(manifest)
    check_files(bundle, bundle.verilog)
    return Subject(
        name=f"{manifest.parent / bundle.shipment.top} ({bundle.mode})",
        verilog=bundle.verilog,
        shipment=bundle.shipment,
        built_in=bundle.standalone,
        source_name="random samples",
        samples=random_samples(bundle.shipment.kernel.state.columns, seed),
        shipped_steps=_SHIPPED_STEPS,
        ships=True,
        files=(manifest.name, *bundle.files),
        not_covered=["how well it controls: no plant was run", *_bundle_gaps(bundle)],
    )


def of_design(
    design: Design, seed: int, worst_case: bool, rtl: Path | None, checkpoint: str | Path | None
) -> Subject:
    """If ``rtl`` lies in a bundle, that bundle's image runs, and it must be ``design``'s."""
    verilog = b"" if rtl is None else read_verilog(rtl)
    if rtl is not None and (beside := manifests_in(rtl.parent, design.interface.prefix)):
        bundle = read_bundle(beside[0], any_verilog=True)
        check_files(bundle, verilog)
        target, gaps = _target_behind(bundle, design, checkpoint)
        shipment, files = bundle.shipment, [beside[0].name, *bundle.files]
        if digest(rtl.read_bytes()) != bundle.manifest["sha256"][f"{target.top}.v"]:
            gaps.append(f"the Verilog that the manifest lists: {rtl.name} is not that file")
            files.remove(f"{target.top}.v")
        if worst_case:
            shipment = shipment.changed(worst_case_words(shipment.kernel))
    else:
        target = Target.of(design, seed, worst_case=worst_case, checkpoint=checkpoint)
        shipment, verilog = target.shipment(), verilog if rtl else target.verilog().encode()
        files, gaps = [], ["a bundle's images and headers: run accel verify on its folder"]
    if design.interface.standalone and worst_case:
        gaps.append("the built-in image: the worst case is loaded over it")
    source_name, samples = algorithm_of(target.design).samples(seed)
    return Subject(
        name=design.name,
        verilog=verilog,
        shipment=shipment,
        built_in=design.interface.standalone and not worst_case,
        source_name=source_name,
        samples=on_longest_path(samples, target.program) if worst_case else samples,
        files=tuple(files),
        not_covered=gaps,
    )


def _target_behind(
    bundle: StoredBundle, design: Design, checkpoint: str | Path | None
) -> tuple[Target, list[str]]:
    """Return the target that ``bundle`` has been found to hold, and what that leaves open."""
    learnt_elsewhere, gaps = bundle.trained and checkpoint is None, _bundle_gaps(bundle)
    if learnt_elsewhere and isinstance(design, ControlDesign):
        gaps.append("whose weights the bundle holds: give --checkpoint to compare them")
        given = design.plant.model_dump(exclude_unset=True)
        unset = {key: v for key, v in bundle.scaling.keys.items() if given.get(key) is None}
        design = with_settings(design, {f"plant.{key}": value for key, value in unset.items()})
        # The checkpoint chose the mode and the thresholds that the design leaves unset.
        chosen = bundle.manifest["design"].get("deploy", {}) | design.deploy.model_dump(
            exclude_unset=True
        )
        design = with_settings(design, {"deploy": chosen})
    with reading(f"{bundle.prefix}_manifest.json"):
        check_seed(seed := int(bundle.manifest["seed"]))
    target = Target.of(design, seed, checkpoint=checkpoint)
    check_design(bundle, target, learnt_elsewhere=learnt_elsewhere)
    return target, gaps


def _bundle_gaps(bundle: StoredBundle) -> list[str]:
    gaps = ["the bundle's own drivers and testbench were not run"]
    if not same_templates(bundle):
        gaps[0] += "; as another release wrote them, only their hashes were checked"
    if bundle.shipment.costs is None:
        gaps.append(
            "cycles and the other counters: a bundle of format 1 does not say what they are"
        )
    if bundle.tables is None and bundle.standalone:
        gaps.append(
            "built-in words that neither the bus nor these steps read: only the file's hash"
        )
    return gaps


def read_verilog(rtl: Path) -> bytes:
    try:
        return rtl.read_bytes().removeprefix(BOM_UTF8)
    except OSError as error:
        raise AccelError(f"cannot read {rtl}: {error.strerror}") from error
