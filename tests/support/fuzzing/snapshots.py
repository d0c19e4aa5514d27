"""Snapshots, spoiled in their description, in a member or as a zip, through the reader and what uses its result."""

import json
import tempfile
from pathlib import Path

from support.fuzzing import watched
from support.fuzzing.damage import mutate_bytes, mutate_json, with_odd_number
from support.snapshots import FORMAT_1, members_of, zipped
from vkpulse.gpu.members import Members
from vkpulse.gpu.snapshot import open_snapshot

_DESCRIPTION = "description.json"


def seeds():
    return [members_of(FORMAT_1)]


def mutate(seed, chance):
    """A seed is the members, or the file once that has been spoiled. Spoiled members get right checksums."""
    if isinstance(seed, bytes) or chance.random() < 0.2:
        data = encode(seed)
        if len(data) > 500 and chance.random() < 0.7:  # in the zip's directory
            return with_odd_number(data, len(data) - chance.randrange(4, 500), chance.choice((1, 2, 4)), chance)
        return mutate_bytes(data, chance)
    if chance.random() < 0.7:
        return seed | {_DESCRIPTION: json.dumps(mutate_json(json.loads(seed[_DESCRIPTION]), chance)).encode()}
    name = chance.choice([name for name in seed if name != _DESCRIPTION])
    return seed | {name: mutate_bytes(seed[name], chance)}


def encode(seed):
    return seed if isinstance(seed, bytes) else zipped(seed)


def check(data):
    """Returns the number of values that a comparison would see. spirv-val is left out, as it takes the most time."""
    with tempfile.TemporaryDirectory() as folder, watched():
        (path := Path(folder, "k.vksnap")).write_bytes(data)
        snapshot = open_snapshot(path, validated=True)
        snapshot.changed(snapshot.inputs, snapshot.values).save(path.with_stem("copy"))
        if snapshot.dispatch.code == seeds()[0]["shader.spv"]:
            members, resources = Members(snapshot.dispatch, snapshot.interface), snapshot.dispatch.resources
            return sum(each.numbers(snapshot.before[r.name]).size for r in resources for each in members.of(r)[:-1])
    return None
