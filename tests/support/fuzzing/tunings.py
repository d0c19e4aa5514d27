"""Tuning files, spoiled field by field under a right checksum, through both readers, which must agree."""

import zlib

from support.fuzzing import native, watched
from support.fuzzing.damage import mutate_bytes, mutate_fields
from support.tunings import FORMAT_1
from vkpulse.errors import VkpulseError
from vkpulse.gpu.tuning import decode

_CHECKSUM, _BODY = 12, 16


def seeds():
    return [FORMAT_1.read_bytes()]


def mutate(seed, chance):
    if len(seed) < _BODY or chance.random() < 0.1:
        return mutate_bytes(seed, chance)
    body = mutate_fields(seed[_BODY:], chance)
    return seed[:_CHECKSUM] + zlib.crc32(body).to_bytes(4, "little") + body


def encode(seed):
    return seed


def check(data):
    """Returns what the harness prints."""
    with watched():
        try:
            winners = decode(data).winners
        except VkpulseError as error:
            return str(error).removeprefix("the file ").partition(". ")[0]
        return f"{len(winners)} winners, {sum(len(each.shapes) for each in winners)} shapes"


def check_both(data):
    verdict, of_layer = check(data), native.harness("tuning_file").run(data)
    # The layer also says what a foreign file is instead.
    assert of_layer == verdict or of_layer.startswith(f"{verdict}: it "), (of_layer, verdict)
    return verdict
