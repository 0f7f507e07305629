"""`streamlin compile`."""

import click


@click.command()
def compile_command() -> None:
    """Compile every kernel, and exit.

    Later commands then start at once, also on other current processors of the same family. The
    kernels go to the user's cache folder, or to NUMBA_CACHE_DIR.
    """
    from streamlin.native import cache

    cache.folders()[-1].mkdir(parents=True, exist_ok=True)
    cache.target_portable_level()

    from streamlin.service.rehearsal import rehearsals

    for _ in rehearsals():
        if cache.KernelCache.write_faults:
            raise cache.KernelCache.write_faults[0]
    click.echo(f"the kernels are in {cache.folders()[-1]}")
