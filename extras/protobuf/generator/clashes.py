"""Refuses declarations that would have the same name in C."""

from typing import Iterator

import c_names
from model import Declaration, Enum, Message, Method, Unit

METHOD_FUNCTIONS = "reply reply_part async future wait next close each".split()


def names_of(declaration: Declaration) -> Iterator[tuple[str, Declaration]]:
    """Each name that it brings into C, with the declaration to blame."""
    macro = declaration.c_prefix.upper()
    yield from ((name, declaration) for name in (declaration.c_type, declaration.c_prefix))
    if isinstance(declaration, Enum):
        yield from ((f"{macro}__{value.name}", value) for value, _ in declaration.values)
    if isinstance(declaration, Method):
        yield from ((f"{declaration.c_prefix}__{each}", declaration) for each in METHOD_FUNCTIONS)
    for field in declaration.fields if isinstance(declaration, Message) else []:
        if oneof := field.oneof_name:
            yield f"{declaration.c_type}__{c_names.camel_case(oneof)}Case", declaration
            yield f"{field.oneof_macro}__NOT_SET", declaration
            yield f"{field.oneof_macro}_{c_names.snake_case(field.name).upper()}", field


def check_names(unit: Unit) -> None:
    owners: dict[str, Declaration] = {}
    types = [each for file in unit.files for each in file.types]
    for declaration in (*types, *unit.services, *unit.methods):
        for name, claimant in names_of(declaration):
            if (owner := owners.setdefault(name, claimant)) is not claimant:
                raise claimant.refusal(f"{owner.full_name} has the name {name} in C too")
