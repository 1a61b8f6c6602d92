"""A MkDocs hook that writes the API reference: one entry for each name in an ``__all__``."""

import importlib
import inspect

from mkdocs.structure.files import File

from lenticulum_core.rules import PairOperation

# A name that several of these export is listed under the first.
MODULES = [
    "lenticulum",
    "lenticulum.models",
    "lenticulum.plot",
    "lenticulum_core",
    "mycelium",
    "lenticulum_distributions",
    "lenticulum_particles",
]
TITLES = {
    "beliefs": "Spaces and beliefs",
    "graphs": "Graphs, results and errors",
    "factors": "Factors",
    "tools": "Learning, streams, files and plots",
    "models": "Ready models",
    "distributions": "Distributions",
    "particles": "Particles",
    "extending": "New factors and solvers",
}
# The longest of these that begins an object's defining module decides its page.
HOMES = {
    "lenticulum": "tools",
    "lenticulum.factors": "factors",
    "lenticulum.inference": "graphs",
    "lenticulum.models": "models",
    "lenticulum_core": "beliefs",
    "lenticulum_core.conformance": "extending",
    "lenticulum_core.errors": "graphs",
    "lenticulum_core.factor": "extending",
    "lenticulum_core.mixtures.choice": "extending",
    "lenticulum_core.nonlinear": "extending",
    "lenticulum_core.nonlinear.losses": "factors",
    "lenticulum_core.prior": "factors",
    "lenticulum_core.reads": "extending",
    "lenticulum_core.scalar_factor": "extending",
    "lenticulum_core.sites": "extending",
    "lenticulum_core.tilting": "extending",
    "lenticulum_distributions": "distributions",
    "lenticulum_particles": "particles",
    "mycelium": "graphs",
    "mycelium.fusing.fusion": "extending",
}


def public_objects():
    """Each public object once, with the module to import it from and its name there."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            if not inspect.ismodule(value := getattr(module, name)):
                found.setdefault(id(value), (module.__name__, name, value))
    return found.values()


def entry(module, name, value):
    if isinstance(value, PairOperation):  # an instance, whose docstring is not in the source
        signature = f"```python\n{name}(a, b)\n```"
        return f"## `{name}` {{#{module}.{name}}}\n\n{signature}\n\n{value.__doc__}"
    inherited = f"\n    options:\n      inherited_members: {from_unlisted_bases(value)}"
    return f"::: {module}.{name}{inherited}"


def from_unlisted_bases(value):
    """Members that a class inherits from bases which have no entry to show them under."""
    listed = {id(own) for _, _, own in public_objects()}
    bases = [base for base in getattr(value, "__mro__", ())[1:] if base.__module__ != "builtins"]
    shown = {name for base in bases if id(base) in listed for name in dir(base)}
    return [
        name
        for base in bases
        for name, member in vars(base).items()
        if inspect.isfunction(member) or inspect.isdatadescriptor(member)
        if member.__doc__ and name not in shown and not name.startswith("_")
    ]


def pages():
    """The Markdown of each page, by file name."""
    entries = {page: {} for page in TITLES}
    for module, name, value in public_objects():
        home = max((own for own in HOMES if value.__module__.startswith(own)), key=len)
        entries[HOMES[home]].setdefault(module, []).append(entry(module, name, value))
    return {f"api-{page}.md": markdown(TITLES[page], entries[page]) for page in TITLES}


def markdown(title, entries):
    parts = [f"# {title}"]
    for module, own in entries.items():
        parts += [f"**Import these from `{module}`.**", *own]
    return "\n\n".join(parts) + "\n"


def on_files(files, config):
    for name, content in pages().items():
        files.append(File.generated(config, name, content=content))
    return files
