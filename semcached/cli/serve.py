import logging

import click
from msgspec.structs import replace

from semcached.cli.common import json_option, say, say_json, with_config
from semcached.config import Config
from semcached.errors import InvalidError


@click.command("serve")
@click.option("--upstream", metavar="URL", help="Also run the proxy, in front of this model server.")
@click.option("--listen", metavar="HOST:PORT", help="The proxy's address.  [default: 127.0.0.1:11435]")
@click.option("--shadow", is_flag=True, help="Let the proxy serve nothing from the cache, and count what would hit.")
@json_option
@with_config
def serve_command(config: Config, upstream: str | None, listen: str | None, shadow: bool, as_json: bool) -> None:
    """Run the daemon.

    \b
    Examples:
      semcached serve
      semcached serve --upstream http://127.0.0.1:11434 --listen 127.0.0.1:11435
    """
    from semcached.daemon import serve

    flags = {"upstream": upstream, "listen": listen, "shadow": shadow}
    proxy = replace(config.proxy, **{name: value for name, value in flags.items() if value})
    if (listen or shadow) and not proxy.upstream:
        raise InvalidError("--listen and --shadow need --upstream")

    def announce(addresses: dict[str, str]) -> None:
        if as_json:
            return say_json(addresses)
        also = f", and as a proxy on {addresses['proxy']}" if "proxy" in addresses else ""
        return say(f"Serving {addresses['data_dir']} on {addresses['socket']}{also}")

    logging.basicConfig(format="%(levelname)s: %(message)s")
    logging.getLogger("semcached").setLevel(logging.INFO)
    serve(replace(config, proxy=proxy), announce)
