"""Filling in the keys that a design leaves to its plant."""

from dataclasses import replace

from accel.design import ControlDesign, controller_of, with_settings
from accel.design.observations import Observations
from accel.design.scaling import Actions, Scaling
from accel.plants.environment import Environment
from accel.plants.probe import probe
from accel.plants.remembering import remembered
from accel.support.errors import AccelError


def sized(design: ControlDesign) -> ControlDesign:
    with Environment(design) as plant:
        return with_sizes(design, plant.states, len(plant.actions.low), plant.name)


def fit_to_plant(design: ControlDesign) -> tuple[ControlDesign, Scaling]:
    """Return the design with its sizes, scaling and bounds. With no state scale, it is probed."""
    with Environment(design) as plant:
        design = with_sizes(design, plant.states, len(plant.actions.low), plant.name)
        if design.plant.state_scale is None:
            found = remembered(design, "scaling", lambda: probe(plant).scaling)
            given = design.plant.model_dump(exclude_unset=True)
            unset = {key: value for key, value in found.items() if given.get(key) is None}
            design = with_settings(design, {f"plant.{key}": v for key, v in unset.items()})
        return confined(design, plant.actions, plant.observations)


def confined(
    design: ControlDesign, actions: Actions, observations: Observations
) -> tuple[ControlDesign, Scaling]:
    scaling = Scaling.of(design, actions, controller_of(design).sample_discount)
    return scaling.confine(design), replace(scaling, observations=observations)


def with_sizes(design: ControlDesign, states: int, actions: int, owner: str) -> ControlDesign:
    """Return the design with ``owner``'s sizes, or raise if it sets others."""
    sizes = {"states": states, "actions": actions}
    for key, size in sizes.items():
        if key in design.network.model_fields_set and getattr(design.network, key) != size:
            raise AccelError(
                f"{owner} has {size} {key}, but network.{key} is {getattr(design.network, key)}; "
                "accel init --plant writes a design that fits"
            )
    return with_settings(design, {f"network.{key}": size for key, size in sizes.items()})
