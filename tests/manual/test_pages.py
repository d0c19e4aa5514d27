"""The manual says nothing that the product has outgrown."""

import ast
import re
import runpy
import shlex

import pytest
import typer

from manual.pages import PAGES, VKPULSE, code_spans, mentioned_commands, options_of, prose, whole_commands
from support.programs import ROOT

PACKAGE = ROOT / "pycontrol" / "vkpulse"
OPTION = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
ALL_OPTIONS = {option for verb in (VKPULSE, *VKPULSE.commands.values()) for option in options_of(verb)}
OF_OTHER_PROGRAMS = {
    "--args",
    "--ignore",
    "--limit-to-submits",
    "--no-buildid",
    "--no-buildid-cache",
    "--no-deps",
    "--register",
    "--user",
}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    targets = (target.partition("#") for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in target)
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


@each_page
def test_links_lead_somewhere(page):
    broken = [
        (path, anchor) for path, anchor in links(page) if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_every_page_can_be_reached_from_the_readme():
    reached = [PAGES[0]]
    for page in reached:
        reached += {path for path, _ in links(page) if path in PAGES and path not in reached}
    assert set(reached) == set(PAGES)


@each_page
def test_the_files_that_a_page_names_exist(page):
    paths = [span.split()[0] for span in code_spans(page) if re.match(r"(tools|tests|layer|pycontrol|examples)/", span)]
    assert [path for path in paths if not any(ROOT.glob(path.rstrip("/")))] == []


def test_whole_commands_parse():
    commands, wrong = whole_commands(), {}
    for verb, *arguments in commands:
        try:
            VKPULSE.commands[verb].make_context(verb, arguments)
        except (KeyError, typer.TyperException) as error:
            wrong[shlex.join([verb, *arguments])] = repr(error)
    assert not wrong
    assert {verb for verb, *_ in commands} == set(VKPULSE.commands)


def test_mentioned_commands_have_the_options_that_they_are_given():
    for verb, *arguments in mentioned_commands():
        if not verb.isupper():
            named = OPTION.findall(" ".join(arguments).partition("-- ")[0])
            assert set(named) <= options_of(VKPULSE.commands[verb]), (verb, arguments)


@each_page
def test_the_options_that_a_page_names_exist(page):
    of_benchmarks = OPTION.findall(" ".join(path.read_text() for path in ROOT.glob("tools/benchmarks/*.py")))
    named = {option for span in code_spans(page) if span.startswith("--") for option in OPTION.findall(span)}
    assert named - ALL_OPTIONS - OF_OTHER_PROGRAMS - set(of_benchmarks) == set()


def test_the_options_that_messages_name_exist():
    for path in PACKAGE.rglob("*.py"):
        texts = (node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant))
        sentences = " ".join(text for text in texts if isinstance(text, str) and " " in text and "\b" not in text)
        assert set(OPTION.findall(sentences)) - ALL_OPTIONS - OF_OTHER_PROGRAMS == set(), path


def test_the_reference_has_todays_commands():
    tool = runpy.run_path(str(ROOT / "tools" / "reference.py"))
    assert tool["PAGE"].read_text() == tool["updated_page"](), "run: python tools/reference.py"


def test_the_reference_has_the_settings_that_the_layer_reads():
    sources = [*ROOT.glob("layer/**/*.cpp"), *ROOT.glob("layer/**/*.h"), *ROOT.glob("manifests/**/*.json*")]
    read = {name for path in sources for name in re.findall(r'"(VKPULSE(?:_[A-Z_]+)?)"', path.read_text())}
    page = (ROOT / "docs/reference/commands.md").read_text()
    assert set(re.findall(r"^\| `(VKPULSE\w*)` \|", page, re.MULTILINE)) == read


def test_the_map_lists_every_package():
    spans = set(code_spans(ROOT / "docs/contributing.md"))
    folders = {path.parent.name for path in (*PACKAGE.glob("*/__init__.py"), *ROOT.glob("layer/*/*.[ch]*"))}
    assert {f"{folder}/" for folder in folders} - spans == set()
    assert {path.name for path in PACKAGE.glob("[!_]*.py")} - spans == set()


@pytest.mark.parametrize("name", VKPULSE.commands)
def test_help_has_a_whole_summary_and_examples(name):
    verb = VKPULSE.commands[name]
    assert not verb.get_short_help_str(64).endswith("...")
    examples = verb.help.partition("Examples:")[2]
    assert f"vkpulse {name}" in examples
    assert [parameter.name for parameter in verb.params if not parameter.hidden and not parameter.help] == []
