import pytest

from vkpulse.cli.app import command_line
from vkpulse.errors import VkpulseError
from vkpulse.units import parse_percent, parse_seconds, parse_size

VERBS = command_line().commands


def parsed(line, name):
    verb, *arguments = line.split()
    return VERBS[verb].make_context(verb, arguments).params[name]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("record --connect 1 -o t --duration", "duration"),
        ("record --connect 1 -o t --wait", "wait"),
        ("run --duration", "duration"),
        ("capture rgp -o t --wait", "wait"),
        ("bench a --time", "seconds"),
        ("bench a --duration", "seconds"),
        ("bench a --timeout", "timeout"),
        ("compile a --timeout", "timeout"),
    ],
)
def test_every_time_takes_seconds_or_a_unit(line, name):
    assert [parsed(f"{line} {text}", name) for text in ("1.5", "1.5s", "500ms", "2min")] == [1.5, 1.5, 0.5, 120]


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("run --budget", "budget"),
        ("bench a --floor", "floor"),
        ("diff --floor", "floor"),
        ("diff --fail-above", "fail_above"),
    ],
)
def test_every_percentage_may_have_its_sign(line, name):
    assert parsed(f"{line} 2.5", name) == parsed(f"{line} 2.5%", name) == 2.5


@pytest.mark.parametrize(
    ("line", "name"), [("compile a --memory", "memory"), ("capture rgp -o t --buffer-size", "buffer_size")]
)
def test_every_size_means_the_same(line, name):
    assert [parsed(f"{line} {text}", name) for text in ("2G", "2GiB", "2GB", "1.1K")] == [2**31, 2**31, 2e9, 1126]


@pytest.mark.parametrize("parse", [parse_seconds, parse_percent, parse_size])
@pytest.mark.parametrize("text", ["", "-1", "nan", "1,5", "5 apples"])
def test_nonsense_is_wrong_usage(parse, text):
    with pytest.raises(VkpulseError, match=f"'{text}' is") as error:
        parse(text)
    assert error.value.status == 2
