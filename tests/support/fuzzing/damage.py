"""Mutations that know nothing of a format."""

from vkpulse.trace.records import join_fields, split_fields


def odd_number(chance, bits, old=0):
    """At an edge, near the old value, or of any size."""
    power = 1 << chance.randrange(bits)
    choices = (0, 1, 2, -1, power, power - 1, -power, old + 1, old - 1, old + power, old - power, old ^ power)
    return chance.choice((*choices, (1 << bits - 1) - 1, 1 << bits - 1, chance.getrandbits(bits))) % (1 << bits)


def with_number(data, at, size, value):
    return data[:at] + (value % (1 << 8 * size)).to_bytes(size, "little") + data[at + size :]


def with_odd_number(data, at, size, chance):
    return with_number(data, at, size, odd_number(chance, 8 * size, int.from_bytes(data[at : at + size], "little")))


def with_odd_field(fixed, dtype, chance, name=None):
    field, at = dtype.fields[name or chance.choice(dtype.names)][:2]
    return with_odd_number(fixed.ljust(dtype.itemsize, b"\0"), at, min(field.itemsize, 8), chance)


def mutate_list(items, chance):
    """Cuts, drops, repeats or moves. It works on bytes and text too."""
    at, to = (chance.randrange(len(items) + 1) for _ in range(2))
    end = at + chance.choice((1, 1, 1, 2, 8))
    piece, rest = items[at:end], items[:at] + items[end:]
    return chance.choice((items[:at], rest, rest, items[:to] + piece + items[to:], rest[:to] + piece + rest[to:]))


def mutate_bytes(data, chance):
    size = chance.choice((1, 4, 4, 8))
    if len(data) >= size and chance.random() < 0.6:
        return with_odd_number(data, chance.randrange(len(data) // size) * size, size, chance)
    if chance.random() < 0.2:
        return data + chance.randbytes(chance.choice((1, 4, 12))) * chance.choice((1, 3, 500))
    return mutate_list(data, chance)


def mutate_fields(tail, chance):
    """Reaches into fields within fields, and keeps their lengths right."""
    parts = split_fields(tail)
    if not parts or join_fields(*parts) != tail or chance.random() < 0.15:
        return mutate_bytes(tail, chance)
    if chance.random() < 0.2:
        return join_fields(*mutate_list(parts, chance))
    return join_fields(*with_one_changed(parts, chance, mutate_fields))


def mutate_json(value, chance):
    if isinstance(value, dict) and value and chance.random() < 0.95:
        key = chance.choice(list(value))
        return value | {key: mutate_json(value[key], chance)}
    if isinstance(value, list) and value and chance.random() < 0.85:
        return with_one_changed(value, chance, mutate_json) if chance.random() < 0.8 else mutate_list(value, chance)
    if isinstance(value, int) and chance.random() < 0.7:
        return chance.choice((odd_number(chance, chance.choice((4, 8, 32, 64)), value), -1))
    return chance.choice((None, True, 0.5, float("nan"), "", "\x1b[2J\ud800", [], [[]], {}, {"a.comp": 1}, 10**30))


def with_one_changed(items, chance, mutate):
    if not items:
        return items
    at = chance.randrange(len(items))
    return [*items[:at], mutate(items[at], chance), *items[at + 1 :]]
