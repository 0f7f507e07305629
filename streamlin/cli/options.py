"""Turns groups of options into a command: flags, then variables, then the config file."""

import functools
import importlib
import os
import pkgutil
import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import click
import msgspec
from msgspec import inspect

from streamlin import settings
from streamlin.cli.help import page, placeholder
from streamlin.errors import UserError
from streamlin.settings.base import Options, flag_name, respelled

PLACEHOLDERS_BY_TYPE = {
    inspect.IntType: "N",
    inspect.FloatType: "NUMBER",
    inspect.LiteralType: "NAME",
}
CONFIG_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def takes(
    *groups: type[Options], unlisted: Collection[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a click command these options. It receives what the user set as `given`.

    --help leaves out the `unlisted`, which the command accepts and has no use for.
    """
    group_names = {name: group.__name__ for group in groups for name in group.__struct_fields__}
    fields = {field.name: field for group in groups for field in _fields(group)}

    def show_help(context: click.Context, _: click.Parameter, is_wanted: bool) -> None:
        if is_wanted:
            click.echo(page(context, group_names))
            context.exit()

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(function)
        def command(config: tuple[Path, ...], **arguments: Any) -> None:
            flags = {name: arguments.pop(name, ()) for name in fields}
            path = _only("config", config) if config else _config_variable()
            given = {name: value for name, value in _read_config(path).items() if name in fields}
            for name, field in fields.items():
                if flags[name] and _is_repeatable(field):
                    given[name] = _typed(
                        field, [item for text in flags[name] for item in _items(field, text)]
                    )
                elif flags[name]:
                    given[name] = _only(name, flags[name])
                elif text := os.environ.get(f"STREAMLIN_{name.upper()}"):
                    given[name] = _typed(field, text)
                elif field.default is True and (
                    text := os.environ.get(f"STREAMLIN_NO_{name.upper()}")
                ):
                    given[name] = not click.BOOL.convert(text, None, None)
                elif name in given:
                    given[name] = _typed(field, given[name])
            function(given=given | ({"config": str(path)} if path else {}), **arguments)

        for field in reversed(fields.values()):
            if _is_flag(field):
                command = _flag(field, field.name in unlisted)(command)
        command = click.help_option("-h", "--help", callback=show_help)(command)
        return click.option(
            "--config",
            multiple=True,
            type=CONFIG_FILE,
            metavar="FILE",
            help="A TOML file with any of these options as keys.",
        )(command)

    return decorate


def flags_of(*groups: type[Options]) -> set[str]:
    """The options that have a flag. The others are only keys of a config file."""
    return {field.name for group in groups for field in _fields(group) if _is_flag(field)}


def _only(name: str, values: tuple[Any, ...]) -> Any:
    """If the last of several won, the others would be dropped without a word."""
    if len(set(values)) > 1:
        raise UserError(f"{flag_name(name)} is given more than once, and takes a single value")
    return values[0]


def _config_variable() -> Any:
    """click would split the variable of a repeatable option at its spaces or colons."""
    path = os.environ.get("STREAMLIN_CONFIG")
    return CONFIG_FILE.convert(path, None, None) if path else None


def _fields(group: type[Options]) -> tuple[inspect.Field, ...]:
    info = inspect.type_info(group)
    assert isinstance(info, inspect.StructType)
    return info.fields


def _metadata(field: inspect.Field) -> inspect.Metadata:
    assert isinstance(field.type, inspect.Metadata), f"{field.name} is not declared with option()"
    return field.type


def _is_flag(field: inspect.Field) -> bool:
    return _metadata(field).extra == {"flag": True}


def _is_repeatable(field: inspect.Field) -> bool:
    return isinstance(_metadata(field).type, inspect.VarTupleType | inspect.DictType)


def _flag(field: inspect.Field, hidden: bool) -> Callable[[Any], Any]:
    kind, flag = _metadata(field).type, flag_name(field.name)
    text = (_metadata(field).extra_json_schema or {})["description"]
    option = functools.partial(click.option, multiple=True, hidden=hidden)
    if isinstance(kind, inspect.BoolType):
        text += "  [default: on]" if field.default else ""
        return option(f"{flag}/--no-{flag[2:]}", default=(), help=text)
    if isinstance(kind, inspect.UnionType):
        kind = kind.types[0]
    choices = click.Choice(kind.values) if isinstance(kind, inspect.LiteralType) else None
    if choices:
        text += f" One of {', '.join(map(str, choices.choices))}."
    if repeatable := _is_repeatable(field):
        text += " Repeatable."
    if field.default not in (None, (), msgspec.NODEFAULT):
        text += f"  [default: {', '.join(field.default) if repeatable else field.default}]"
    metavar = placeholder(field.name) or PLACEHOLDERS_BY_TYPE.get(type(kind), "VALUE")
    return option(flag, type=choices, metavar=metavar, help=text)


def _items(field: inspect.Field, text: str) -> list[str]:
    """Commas part the items of a list, and of a table unless one lies inside a key."""
    items = [item.strip() for item in text.split(",")]
    is_table = isinstance(_metadata(field).type, inspect.DictType)
    return [text] if is_table and "=" not in items[0] else items


def _typed(field: inspect.Field, value: Any) -> Any:
    """Shape a value for its field: one text may list several items, and tables are KEY=VALUE."""
    kind = _metadata(field).type
    if _is_repeatable(field) and isinstance(value, str):
        value = _items(field, value)
    if isinstance(kind, inspect.DictType) and isinstance(value, list | tuple):
        if not all(isinstance(item, str) and "=" in item for item in value):
            raise UserError(f"{flag_name(field.name)}: write each item as KEY=VALUE")
        # A label may hold "=" and so may a secret, which is never a flag.
        return dict((str.rsplit if _is_flag(field) else str.split)(item, "=", 1) for item in value)
    return value


def _read_config(path: Path | None) -> dict[str, Any]:
    """One file may serve several commands, so only a key that no command takes is an error."""
    if path is None:
        return {}
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise UserError(f"{path} is not valid TOML: {error}") from None
    config = respelled(table)
    for module in pkgutil.iter_modules(settings.__path__, f"{settings.__name__}."):
        importlib.import_module(module.name)
    known = {name for group in Options.__subclasses__() for name in group.__struct_fields__}
    if unknown := config.keys() - known:
        raise UserError(f"{path}: {min(unknown)} is not an option")
    return config
