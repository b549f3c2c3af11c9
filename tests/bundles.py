"""Small bundles, and changing one as someone would who then put its hashes right."""

import json
import tarfile
from pathlib import Path

import accel
from accel.support.files import digest

ROOT = Path(__file__).parent.parent
TINY = {
    "network.states": 2,
    "network.actor_hidden": 2,
    "network.critic_hidden": 2,
    "learning.critic_iterations": 3,
    "learning.actor_iterations": 3,
    "learning.noise": 0.1,
    "hardware.lanes": 2,
    "hardware.lean": False,
    "hardware.word_bits": 16,
    "hardware.frac_bits": 12,
    "actuator.rest": 0.25,
    "actuator.max_change": 0.5,
}
STANDALONE = {"interface.standalone": True, "deploy.mode": "frozen"}
ADAPT = {
    "learning.form": "semi-gradient",
    "deploy.mode": "adapt",
    "deploy.envelope_low": -1.0,
    "deploy.envelope_high": 1.0,
}


def tiny(settings=None):
    return accel.load_design(ROOT / "designs" / "small.toml", TINY | (settings or {}))


def read(folder, name):
    return json.loads((folder / f"accel_{name}.json").read_text())


def rewrite(path, text):
    """Replace a bundle's file, and its hash in the manifest."""
    path.write_text(text)
    (file,) = path.parent.glob("*_manifest.json")
    manifest = json.loads(file.read_text())
    manifest["sha256"][path.name] = digest(text)
    file.write_text(json.dumps(manifest))


def released(name, folder):
    """Unpack a bundle that ff01f7d wrote. Return its folder, and what that release made of it."""
    with tarfile.open(ROOT / "tests/released/bundles" / f"{name}.tar.xz") as archive:
        (folder / "ip").mkdir()
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder / "ip", json.loads((folder / "expected.json").read_text())
