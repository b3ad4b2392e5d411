"""Click's commands and options, with their help in sections."""

import inspect
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

import click

from failcast import defaults
from failcast.cli.startup import start_lightly

F = TypeVar("F", bound=Callable[..., Any])


class Option(click.Option):
    def __init__(self, *names: Any, section: str = "Options", **settings: Any) -> None:
        super().__init__(*names, **settings)
        self.section = section


class Command(click.Command):
    def get_short_help_str(self, limit: int = 0) -> str:
        """The whole first line, which Click would cut short."""
        return inspect.cleandoc(self.help or "").partition("\n")[0]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = defaultdict(list)
        for each in self.get_params(ctx):
            if isinstance(each, click.Option) and (row := each.get_help_record(ctx)):
                sections[each.section if isinstance(each, Option) else "Options"].append(row)
        write_sections(formatter, sections)


class LightCommand(Command):
    """One that soon ends, and has no use for scikit-learn."""

    def invoke(self, ctx: click.Context) -> Any:
        start_lightly(ctx.params.get("engine", defaults.ENGINE))
        return super().invoke(ctx)


def command(work: Callable[..., Any]) -> Command:
    return click.command(work.__name__.strip("_"), cls=LightCommand)(work)


def heavy_command(work: Callable[..., Any]) -> Command:
    """For a service, and for what needs scikit-learn."""
    return click.command(cls=Command)(work)


def option(names: str, metavar: str, text: str, **settings: Any) -> Callable[[F], F]:
    """`names` is such as `--output -o`."""
    return click.option(*names.split(), cls=Option, metavar=metavar, help=text, **settings)


def flag(names: str, text: str, **settings: Any) -> Callable[[F], F]:
    return click.option(*names.split(), is_flag=True, help=text, **settings)


def write_sections(formatter: click.HelpFormatter, sections: dict[str, list[tuple[str, str]]]) -> None:
    for title in sorted(sections, key=lambda title: title != "Options"):
        with formatter.section(title):
            formatter.write_dl(sections[title])
