"""Write the API reference in this directory from the NumPy-style docstrings: ``make api``."""

import inspect
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from textwrap import wrap
from typing import Any

from docstring_parser import DocstringParam, numpydoc

OUTPUT_DIRECTORY = Path(__file__).parent
NOTICE = "<!-- Generated from the docstrings by `make api`. -->"
INDEX_INTRODUCTION = """\
The estimators also have scikit-learn's `get_params`, `set_params` and `fit_predict`. The Spark ML
classes have `pyspark.ml`'s `fit` or `transform`, `save` and `load`, and a getter and a setter for
each parameter. Names that neither this reference nor the manual lists are internal."""

# Each page's filename, title, page of the manual, and import paths below `clusterlab`.
PAGES = [
    ("affinity.md", "Affinity propagation", "affinity.md", """
        algorithms.AffinityPropagation algorithms.affinity_propagation algorithms.LAP
        algorithms.FAP algorithms.FSAP algorithms.DLAP algorithms.HadoopAP"""),
    ("kmedoids.md", "K-medoids", "kmedoids.md", "algorithms.KMedoids"),
    ("mixture.md", "Gaussian mixtures", "mixture.md", """
        algorithms.GaussianMixture algorithms.PCAEM"""),
    ("silhouette.md", "Silhouette", "silhouette.md", """
        algorithms.silhouette_samples algorithms.silhouette_score
        algorithms.silhouette.silhouette_of_rows"""),
    ("spark.md", "Affinity propagation in Spark ML", "spark.md", """
        algorithms.affinity.spark.ml.SparkDLAP algorithms.affinity.spark.model.SparkDLAPModel
        algorithms.affinity.spark.model.Summary"""),
    ("spark-mixture.md", "Gaussian mixtures in Spark ML", "spark-mixture.md", """
        algorithms.mixture.spark.SparkGaussianMixture
        algorithms.mixture.spark.SparkGaussianMixtureModel
        algorithms.mixture.spark.SparkGaussianMixtureSummary"""),
    ("textbook.md", "Textbook baselines", "reproducing.md#the-textbook-versions", """
        algorithms.affinity.textbook.estimators.TextbookLAP
        algorithms.affinity.textbook.estimators.TextbookFSAP
        algorithms.affinity.textbook.estimators.TextbookFAP
        algorithms.affinity.textbook.spark.TextbookDLAP algorithms.mixture.textbook.TextbookEM"""),
    ("input-files.md", "Input files", "input-files.md", """
        datasets.tables.read_table datasets.tables.Table datasets.raw_table.ReadOptions"""),
    ("generators.md", "Generators", "experiment-data.md#generators", """
        datasets.generators.make_uniform_square datasets.generators.make_unbalanced_square
        datasets.generators.make_latent_mixture datasets.generators.make_noise
        datasets.generators.make_tight_clusters datasets.generators.Dataset"""),
    ("records.md", "Records", "records.md", """
        reports.records.read_runs reports.records.read_pictures reports.records.is_disturbed"""),
]  # fmt: skip
SECTION_TITLES = {
    "param": "Parameters",
    "attribute": "Attributes",
    "returns": "Returns",
    "raises": "Raises",
}
# Methods of `pyspark.ml`'s own interface that clusterlab overrides.
OMITTED_METHODS = {"set", "setParams"}


def convert_to_markdown(text: str | None) -> str:
    """Convert reStructuredText's literals and roles, and a path in docs/ to a link."""
    text = re.sub(r":\w+:`", "`", text or "").replace("``", "`")
    return re.sub(r"\bdocs/([\w-]+\.md)", r"[\1](../\1)", text)


def format_signature(name: str, function: Any) -> str:
    """Return the signature without `self` and annotations, which the docstring's types replace."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}"


def parse_docstring(text: str) -> tuple[str, dict[str, dict[str, str]]]:
    """Return the description and, for each section, its entries' Markdown by their names."""
    docstring = numpydoc.parse(text)
    sections: dict[str, dict[str, str]] = {}
    for item in docstring.meta:
        name = getattr(item, "arg_name", None) or getattr(item, "return_name", None)
        type_name = getattr(item, "type_name", None)
        # Otherwise the parser guesses the default from the description.
        if isinstance(item, DocstringParam) and item.is_optional:
            type_name = f"{type_name}, default `{item.default}`"
        heading = f"`{name}` ({type_name})" if name and type_name else f"`{name or type_name}`"
        description = convert_to_markdown(item.description).replace("\n", " ")
        entries = sections.setdefault(SECTION_TITLES[item.args[0]], {})
        entries[name or heading] = f"{heading}: {description}" if description else heading
    paragraphs = filter(None, [docstring.short_description, docstring.long_description])
    return convert_to_markdown("\n\n".join(paragraphs)), sections


def describe_members(cls: type, sections: dict[str, dict[str, str]]) -> None:
    """Add the documented properties and methods that clusterlab defines to `sections`."""
    for name in dir(cls):
        definitions = [
            vars(base)[name]
            for base in cls.__mro__
            if name in vars(base) and base.__module__.startswith("clusterlab")
        ]
        if name.startswith("_") or name in OMITTED_METHODS or not definitions:
            continue
        # An override's docstring may only refer to the base class's.
        member = max(definitions, key=lambda definition: len(definition.__doc__ or ""))
        if not member.__doc__:
            continue
        if isinstance(member, property | cached_property):
            description = parse_docstring(member.__doc__)[0]
            sections.setdefault("Attributes", {}).setdefault(name, f"`{name}`: {description}")
        elif inspect.isfunction(member):
            description, method_sections = parse_docstring(member.__doc__)
            lines = [f"`{format_signature(name, member)}`: {' '.join(description.split())}"]
            for title, entries in method_sections.items():
                prefix = "" if title == "Parameters" else f"{title} "
                lines += [f"  - {prefix}{entry}" for entry in entries.values()]
            sections.setdefault("Methods", {})[name] = "\n".join(lines)


def render_object(path: str, entry_owners: dict[str, str]) -> Iterator[str]:
    """Yield the paragraphs on `path`.

    `entry_owners` maps each entry of a class on this page to that class, so that a later class
    links to an equal entry and does not repeat it. It is updated in place.
    """
    module_name, name = path.rsplit(".", 1)
    target = resolve_name(path)
    description, sections = parse_docstring(target.__doc__)
    lines = [f"from {module_name} import {name}"]
    if inspect.isclass(target):
        describe_members(target, sections)
    # A class with attributes but no parameters is a result, which users do not construct.
    if "Parameters" in sections or "Attributes" not in sections:
        lines += ["", *wrap(format_signature(name, target), 88, subsequent_indent="    ")]
    yield from (f"## {name}", f"```py\n{'\n'.join(lines)}\n```", description)
    for title, entries in sections.items():
        items, shared_names = [], dict[str, list[str]]()
        for entry_name, entry in entries.items():
            owner = entry_owners.setdefault(entry, name) if inspect.isclass(target) else name
            if owner == name:
                items.append(entry)
            else:
                shared_names.setdefault(owner, []).append(f"`{entry_name}`")
        for owner, names in shared_names.items():
            items.append(f"{', '.join(names)}: as in [{owner}](#{owner.lower()}).")
        yield from (f"**{title}**", "\n".join(f"- {item}" for item in items))


def render_pages() -> dict[Path, str]:
    pages, index = {}, [NOTICE, "# API reference", INDEX_INTRODUCTION]
    for filename, title, manual_page, paths in PAGES:
        paragraphs = [
            NOTICE,
            f"# {title}: API reference",
            f"[The manual](../{manual_page}) has examples. [All names](README.md).",
        ]
        entry_owners: dict[str, str] = {}
        links = []
        for path in paths.split():
            paragraphs += render_object(f"clusterlab.{path}", entry_owners)
            name = path.rpartition(".")[2]
            summary = resolve_name(f"clusterlab.{path}").__doc__.splitlines()[0]
            links.append(f"- [`{name}`]({filename}#{name.lower()}): {convert_to_markdown(summary)}")
        index += [f"## {title}", "\n".join(links)]
        pages[filename] = paragraphs
    return {
        OUTPUT_DIRECTORY / filename: "\n\n".join(paragraphs) + "\n"
        for filename, paragraphs in (pages | {"README.md": index}).items()
    }


if __name__ == "__main__":
    for page_path, page_text in render_pages().items():
        page_path.write_text(page_text, "utf-8")
