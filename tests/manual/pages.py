"""The commands that the README, the docs and every --help show."""

import re
import shlex
from contextlib import suppress

from support.programs import ROOT
from vkpulse.cli.app import command_line

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
VKPULSE = command_line()
_BLOCK = re.compile(r"^```.*?\n(.*?)^```", re.MULTILINE | re.DOTALL)


def prose(page):
    return _BLOCK.sub("", page.read_text())


def code_spans(page):
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def options_of(verb):
    return {"--help", *(name for parameter in verb.params for name in parameter.opts if name.startswith("-"))}


def commands_in(script):
    """The arguments of each vkpulse command in lines for a shell. Output between them is passed over."""
    for line in script.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line.strip().removeprefix("$ "), posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        commands = [[]]
        with suppress(ValueError):  # a sentence with an apostrophe
            for word in lexer:
                if set(word) <= set("|&;<>"):
                    commands.append([])
                elif commands[-1] or not re.match(r"[A-Z_]+=", word):
                    commands[-1].append(word)
        yield from (tuple(words[1:]) for words in commands if words[:1] == ["vkpulse"] and words[1:])


def whole_commands():
    """Those in blocks of code and among the examples."""
    scripts = [block for page in PAGES for block in _BLOCK.findall(page.read_text())]
    scripts += [verb.help.partition("Examples:")[2] for verb in (VKPULSE, *VKPULSE.commands.values())]
    scripts += re.findall(r"\$\((vkpulse [^)]+)\)", "\n".join(scripts))
    return sorted({command for script in scripts for command in commands_in(script)})


def mentioned_commands():
    """Those in sentences and tables, which may be mere parts of one."""
    return sorted({command for page in PAGES for span in code_spans(page) for command in commands_in(span)})
