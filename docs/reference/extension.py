"""An extension for Griffe, which reads the docstrings: it fences examples, lists fields and hides internal members."""

import re

import griffe

EXAMPLE = re.compile(r"^>>> .*?(?=\n\n|\Z)", re.DOTALL | re.MULTILINE)
FIELD = re.compile(r"^    ([a-z]\w*): ([^#\n]+)# (.*)$", re.MULTILINE)

# What mentions these types, or has these names, is shared between the packages and is not for users.
INTERNAL_TYPES = re.compile(
    r"\b(Index|slice|Reward|Lookahead|TextTable|Labels|Drift|Dynamics|Steps|Clock|Source|ClassVar|Deferred)\b"
)
INTERNAL_NAMES = {
    *("action_of", "check_steps", "columns", "from_weights", "has_periods", "has_same_pairs", "in_time", "minimizes"),
    *("part", "reward_name", "sections", "starts", "tiles", "transitions", "turns", "unchecked"),
}
FIELDS_IN_DOCSTRING = {"Batch", "BatchSolution", "ByStep", "Log", "Model", "Part", "Policy"}


class Reference(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)

    def on_class_members(self, *, cls: griffe.Class, **_: object) -> None:
        for member in cls.members.values():
            if not member.is_alias and is_internal(member):
                member.docstring = None  # which hides it
        fields = [field for field in FIELD.findall(cls.source) if not INTERNAL_TYPES.search(field[1])]
        if cls.docstring and cls.name not in FIELDS_IN_DOCSTRING:
            unsaid = [(name, comment) for name, _, comment in fields if f"`{name}`" not in cls.docstring.value]
            cls.docstring.value += "\n" + "".join(f"\n- `{name}`: {comment}" for name, comment in unsaid)


def is_internal(member: griffe.Object) -> bool:
    annotations = [getattr(member, "annotation", ""), *(one.annotation for one in getattr(member, "parameters", ()))]
    return member.name in INTERNAL_NAMES or bool(INTERNAL_TYPES.search(" ".join(map(str, annotations))))
