"""The `streamlin` command: finds the subcommand and turns errors into exit codes."""

import atexit
import ctypes
import gc
import importlib
import logging
import os
import platform
import sys

import click

from streamlin.errors import UserError

COMMANDS = {
    "demo": "demo",
    "replay": "replay",
    "run": "kafka",
    "simulate": "simulate",
    "predict": "predict",
    "inspect": "inspect",
    "history": "snapshots",
    "rollback": "snapshots",
    "pack": "kafka",
    "serve": "kafka",
    "compile": "compile",
}
"""Each with its module, which is imported only when it is needed."""
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = importlib.import_module(f"streamlin.cli.{COMMANDS[cmd_name]}")
        return getattr(module, f"{cmd_name}_command")


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="streamlin")
def streamlin() -> None:
    """An online classifier for event streams."""


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.getLogger("streamlin").setLevel(logging.INFO)
    # A kernel that returns would otherwise wait 5 ms for the GIL while another thread decodes.
    sys.setswitchinterval(0.0002)
    # Nothing here multiplies matrices, and starting a thread a core for that slows every command.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The default pool of Arrow holds on to freed memory, and is no faster here.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    if platform.libc_ver()[0] == "glibc":
        # Each batch's arrays would otherwise be mapped, zeroed and unmapped by the system anew.
        for setting, size in ((M_MMAP_THRESHOLD, 32 << 20), (M_TRIM_THRESHOLD, 128 << 20)):
            ctypes.CDLL(None).mallopt(setting, size)
    # Nearly all objects come from imports and never die: searching them often is wasted time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        streamlin(prog_name="streamlin", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        click.echo(error.format_message())
    except click.ClickException as error:
        _fail(error.format_message())
    except (UserError, OSError) as error:
        _fail(str(error))
    except click.Abort:
        sys.exit(1)


def _fail(message: str) -> None:
    click.echo(f"streamlin: {' '.join(message.splitlines())}", err=True)
    sys.exit(2)
