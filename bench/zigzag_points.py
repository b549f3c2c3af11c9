"""Print zigzag-dse's CPU seconds for one cost point: the forward pass of a 5-6-1 network.

``bench/cost_speed.py`` runs this in an environment that has zigzag-dse; it needs nothing of ours.
"""

import json
import logging
import statistics
import tempfile
import time
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import yaml
from zigzag.api import get_hardware_performance_zigzag

# The registers of its example machine hold no more than 8 bits.
WORD_BITS = (4, 5, 6, 7, 8)


def workload(bits):
    return [
        {
            "id": layer,
            "operator_type": "Gemm",
            "equation": "O[b][k]+=W[k][c]*I[b][c]",
            "loop_dims": ["B", "K", "C"],
            "loop_sizes": [1, outputs, inputs],
            "operand_precision": {"W": bits, "I": bits, "O": bits, "O_final": bits},
            "operand_source": {"W": layer, "I": 0},
        }
        for layer, (inputs, outputs) in enumerate([(5, 6), (6, 1)])
    ]


def eight_lanes(folder):
    """Write the machine that leaves zigzag least to search: one memory."""
    moves = ["I1, tl", "I2, tl", "O, tl", "O, fl"]
    port = {"type": "read_write", "bandwidth_min": 8, "bandwidth_max": 256}
    memory = {
        **{"size": 1 << 16, "r_cost": 10, "w_cost": 10, "area": 0, "latency": 1},
        "operands": ["I1", "I2", "O"],
        "ports": [
            port | {"name": f"rw_port_{number}", "allocation": [move]}
            for number, move in enumerate(moves, 1)
        ],
        "served_dimensions": ["D1"],
    }
    array = {"unit_energy": 1, "unit_area": 1, "dimensions": ["D1"], "sizes": [8]}
    machine = {"name": "lanes", "memories": {"sram": memory}, "operational_array": array}
    return saved(folder / "machine.yaml", machine)


def mapping(folder, **spatial):
    """Spread outputs over 8 lanes. zigzag 3.10 fails on a layer that leaves no loop in time."""
    links = {"O": "O", "W": "I2", "I": "I1"}
    entry = {"spatial_mapping": {"D1": ["K, 8"], **spatial}, "memory_operand_links": links}
    return saved(folder / f"mapping-{len(spatial)}.yaml", [entry | {"name": "default"}])


def saved(path, document):
    path.write_text(yaml.safe_dump(document))
    return path


def seconds(machine, mapping, folder):
    times = []
    for bits in (WORD_BITS[0], *WORD_BITS):
        began = time.process_time()
        energy, latency, _ = get_hardware_performance_zigzag(
            workload(bits),
            str(machine),
            str(mapping),
            dump_folder=str(folder / "outputs"),
            loma_show_progress_bar=False,
        )
        times.append(time.process_time() - began)
        assert energy > 0 and latency > 0
    return statistics.median(times[1:])


def main():
    logging.disable(logging.WARNING)
    example = files("zigzag") / "inputs/hardware/tpu_like.yaml"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        machines = {
            "its TPU-like example": (example, mapping(folder, D2=["C, 1"])),
            "8 lanes and one memory": (eight_lanes(folder), mapping(folder)),
        }
        found = {title: seconds(*paths, folder) for title, paths in machines.items()}
    print(json.dumps({"version": version("zigzag-dse"), "seconds": found}))


if __name__ == "__main__":
    main()
