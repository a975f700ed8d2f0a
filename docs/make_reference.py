"""Write reference.md from the docstrings of belkit's public names: make docs"""

import inspect
import re
from functools import cached_property
from pathlib import Path

import belkit
from belkit import plots, widgets
from belkit.stats import steps
from belkit.study.forecasts.updates import Update
from belkit.study.prior.unknowns import Unknowns
from belkit.study.smoother import Smoother
from belkit.study.updating import ModelUpdate

PAGE = Path(__file__).with_name("reference.md")
MODULES = {
    "bk.report": belkit.report,
    "belkit.plots": plots,
    "belkit.widgets": widgets,
    "belkit.stats.steps": steps,
}
# The start of a line such as "thickness (m), porosity: ...", unless it continues a sentence.
ARGUMENT = re.compile(r"(\A|(?<=[.:]\n))(?=(`?[a-z_]\w*`?( \([^)]*\))?(, |: ))+(?<=: ))")
# A study makes these, so their arguments are of no use to a reader.
UNCALLED = belkit.Evidence, belkit.Advice, Update, ModelUpdate, Smoother, Unknowns
INTRODUCTION = """# API reference

After `import belkit as bk`, each name in this table is `bk.NAME`. Then come
[what a study returns](#what-a-study-returns), [`bk.report`](#bkreport), [`belkit.plots`](#belkitplots),
[`belkit.widgets`](#belkitwidgets) and [`belkit.stats.steps`](#belkitstatssteps).
The notebooks use nothing else of belkit.

This page is generated from the docstrings by `make docs`.
"""


def reference() -> str:
    things = {name: getattr(belkit, name) for name in belkit.__all__}
    index = ["| name | what it is |", "|---|---|"]
    for name, thing in things.items():
        summary = " ".join(description(thing).partition("\n\n")[0].split()).replace("|", r"\|")
        index.append(f"| [`{name}`](#{name.lower()}) | {summary} |")
    parts = [INTRODUCTION, *index, "", *entries(things)]
    returned = {kind.__name__: kind for kind in (Update, ModelUpdate, Smoother, Unknowns)}
    parts += [
        "# What a study returns\n\nThese come from `study.update` and `study.unknowns`.\n",
        *entries(returned),
    ]
    for title, module in MODULES.items():
        prefix = title.rpartition(".")[2]
        parts += [f"# {title}\n\n{description(module)}\n", *entries(public(module), f"{prefix}.")]
    return "\n".join(parts)


def public(module: object) -> dict[str, object]:
    """The functions and classes that a module defines or gathers from its own package."""
    return {
        name: thing
        for name, thing in vars(module).items()
        if not name.startswith("_")
        and (inspect.isfunction(thing) or inspect.isclass(thing))
        and thing.__module__.startswith(module.__name__)
    }


def entries(things: dict[str, object], prefix: str = "") -> list[str]:
    found = []
    for name, thing in things.items():
        found.append(entry("##", prefix + name, thing))
        if inspect.isclass(thing):
            found += [
                entry("###", f"{prefix}{name}.{word}", member)
                for word, member in members(thing).items()
                if not (issubclass(thing, Update) and thing is not Update and hasattr(Update, word))
            ]
    return found


def members(kind: type) -> dict[str, object]:
    """The documented methods and properties that belkit gives a class, its own before those that it inherits."""
    words = [word for base in kind.__mro__ if base.__module__.startswith("belkit") for word in vars(base)]
    found = {word: getattr(kind, word, None) for word in words if not word.startswith("_")}
    return {
        word: member
        for word, member in found.items()
        if (inspect.isroutine(member) or isinstance(member, property | cached_property))
        and description(member)
    }


def entry(level: str, name: str, thing: object) -> str:
    call = f"```text\n{signature(name, thing)}\n```\n\n" if callable(thing) and thing not in UNCALLED else ""
    return f"{level} {name}\n\n{call}{markdown(description(thing))}\n"


def description(thing: object) -> str:
    return inspect.getdoc(thing) or ""


def signature(name: str, thing: object) -> str:
    """Without annotations, which say less than the docstring and print differently in each Python."""
    full = inspect.signature(thing)
    bare = [each.replace(annotation=each.empty) for each in full.parameters.values() if each.name != "self"]
    return re.sub(r" at 0x\w+", "", f"{name}{inspect.Signature(bare)}")


def markdown(docstring: str) -> str:
    """Arguments become a list, DOIs become links, and examples keep their layout."""
    paragraphs = []
    for text in docstring.split("\n\n"):
        if text.startswith((">>>", "    ")):
            paragraphs.append(f"```text\n{text}\n```")
        else:
            text = ARGUMENT.sub("- ", text)
            paragraphs.append(re.sub(r"\bdoi:?\s?(10\.\d+/\S*\w)", r"[doi:\1](https://doi.org/\1)", text))
    return "\n\n".join(paragraphs)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
