import time
from contextlib import suppress
from pathlib import Path

import click

from semcached.cli.common import connect, json_option, with_config
from semcached.cli.options import Seconds, html_option, present
from semcached.client.wire import candidate_sockets
from semcached.config import Config
from semcached.errors import InvalidError, UnavailableError
from semcached.report.stats import stats_report


@click.command("stats")
@with_config
@click.option("--watch", is_flag=True, help="Keep showing them, until interrupted. Needs a running daemon.")
@click.option("--interval", type=Seconds(), default="2s", show_default=True, help="Between updates of --watch.")
@html_option
@json_option
def stats_command(*, config: Config, watch: bool, interval: float, html: Path | None, as_json: bool) -> None:
    """Show hit rates, savings, quality and warnings.

    \b
    Example:
      semcached stats --html stats.html
    """
    if watch:
        _watch(config, interval, html, as_json)
        return
    with connect(config) as client:
        stats = client.stats()
    present(stats_report(stats), stats, as_json=as_json, html=html)


def _watch(config: Config, interval: float, html: Path | None, as_json: bool) -> None:
    """Outlasts a restart of the daemon."""
    with suppress(KeyboardInterrupt), connect(config) as client:
        if client.socket not in candidate_sockets(config):  # holding the store would keep a daemon from starting
            raise InvalidError("--watch needs a running daemon")
        while True:
            try:
                stats = client.stats()
            except UnavailableError as error:
                click.echo(f"{error}; trying again", err=True)
            else:
                if not as_json:
                    click.clear()
                present(stats_report(stats), stats, as_json=as_json, html=html)
            time.sleep(interval)
