"""A griffe extension, which corrects how the API reference reads our source."""

import re

import griffe

LAZY = "lenticulum_core.batching.lazy"
CODE_OR_STARRED_SHAPE = re.compile(r"(`+[^`]+`+)|(?<=\()\*(?=\w)")


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj, **_):
        """Markdown would take the stars of two shapes such as (*batch, d) for emphasis."""
        if doc := obj.docstring:
            doc.value = CODE_OR_STARRED_SHAPE.sub(lambda found: found[1] or r"\*", doc.value)

    def on_class_members(self, *, cls, **_):
        """Our cached properties are read as attributes, not called."""
        for name, member in list(cls.members.items()):
            if member.is_alias:
                continue
            if member.is_function and any(own.callable_path == LAZY for own in member.decorators):
                member = griffe.Attribute(name, docstring=member.docstring, lineno=member.lineno)
                member.labels.add("property")
                cls.set_member(name, member)
            # A name such as `mean` needs no docstring, but without one it would not be listed.
            if "property" in member.labels and not member.docstring:
                member.docstring = griffe.Docstring("", parent=member)
