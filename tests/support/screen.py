"""Checks the one-screen report as a reader with a calculator would, from its text alone."""

import itertools
import re

import pytest
from rich.cells import cell_len

_UNITS = {"ns": 1, "µs": 1e3, "ms": 1e6, "s": 1e9, "B": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "%": 1, "fps": 1, "": 1}
_FIGURE = r"(\d[\d,]*(?:\.\d+)?)(?: ?(%|(?:[nµm]?s|[kMG]?B|fps)\b))?"
_CELL = re.compile(rf" +[~≤≥<]?{_FIGURE}(?:±[\d.]+)?$| +-$")
_HEADING = re.compile(r"(Time|Kernel|Each frame|Thread|Over the whole run|Submits, by CPU-side time)  ")


def _value(digits, unit):
    """Its kind, its value, and by how much rounding may have changed it."""
    scale = _UNITS[unit or ""]
    kind = "time" if unit and unit.endswith("s") and unit != "fps" else "size" if unit and "B" in unit else unit or ""
    return kind, float(digits.replace(",", "")) * scale, 0.51 * scale / 10 ** len(digits.partition(".")[2])


def _table(lines):
    """Rows by name, each with its cells by column. A cell ends where its heading does."""
    columns = {match.end(): match[0] for match in re.finditer(r"\S+( \S+)*", lines[0])}
    rows = {}
    for line in lines[1:]:
        cells, rest = {}, line
        while len(rest) in columns and (match := _CELL.search(rest)):
            if match[1]:
                cells[columns[len(rest)]] = _value(match[1], match[2])
            rest = rest[: match.start()]
        if cells:
            rows[f"{rest.strip()} #{len(rows)}" if rest.startswith(" ") else rest] = cells
    return rows


def check_screen(text, width=80):
    lines = text.splitlines()
    assert len(lines) <= 40, text
    assert max(map(cell_len, lines)) <= width, text
    blocks = [block.splitlines() for block in text.split("\n\n")]
    tables = {heading[1]: _table(block) for block in blocks if (heading := _HEADING.match(block[0]))}
    _check_sums(tables)
    cells = [cell for rows in tables.values() for row in rows.values() for cell in row.values()]
    names = [name.rpartition(" #")[0] or name for rows in tables.values() for name in rows] + [
        *tables.get("Kernel", ())
    ]
    for sentence in _sentences(blocks):
        bare = re.sub("|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "$^", "NAME", sentence)
        for match in re.finditer(rf"(?<![\w#]){_FIGURE}(?![\w×])", bare):
            assert _follows(_value(match[1], match[2]), cells), f"{match[0]} is in no table:\n{text}"
    return tables


def _sentences(blocks):
    """Of findings and things to do. Notes on the data's quality have figures of their own."""
    for block in blocks:
        joined = " ".join(" ".join(block).split())
        if joined.startswith("To do"):
            items = re.split(r"(?m)^\d\. ", "\n".join(block))[1:]
            gains = [re.match(rf" *{_FIGURE}  ", item) for item in items]
            values = [_value(gain[1], gain[2])[1] if gain else 0 for gain in gains]
            assert len(items) <= 3
            assert values == sorted(values, reverse=True)
            yield from (
                " ".join(item[gain.end() if gain else 0 :].split()) for item, gain in zip(items, gains, strict=True)
            )
        elif re.search(r"of the (kernel )?time|limited by|paced by", joined) and not _HEADING.match(block[0]):
            yield re.sub(r"- (This rests on|\d+ pauses? in|These are).*", "", joined)


def _follows(figure, cells):
    kind, value, slack = figure
    if any(other == kind and abs(found - value) <= slack + own for other, found, own in cells):
        return True
    times = [found for other, found, _ in cells if other == "time" and found]
    if kind == "fps":
        return any(abs(1e9 / time - value) <= slack + 0.005 * value for time in times)
    ratios = (100 * part / whole for part, whole in itertools.permutations(times, 2))
    return kind == "%" and any(abs(ratio - value) <= slack + 0.01 * value for ratio in ratios)


def _check_sums(tables):
    for name in ("Time", "Kernel"):
        rows = [
            row for title, row in tables.get(name, {}).items() if "share" in row and not re.search(r" #\d\d?$", title)
        ]
        whole = sum(row["total"][1] for row in rows)
        for row in rows:
            assert row["share"][1] == pytest.approx(100 * row["total"][1] / whole, rel=0.01, abs=0.11), (name, row)
            if "mean" in row:
                assert row["mean"][1] * row["count"][1] == pytest.approx(
                    row["total"][1], rel=0.011, abs=row["count"][1]
                )
    if "Time" in tables and "busy" in tables["Time"]:
        in_kernels = sum(row["total"][1] for row in tables.get("Kernel", {}).values() if "share" in row)
        assert in_kernels <= 1.02 * tables["Time"]["busy"]["total"][1]
