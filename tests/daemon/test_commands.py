import json

import pytest

from semcached.cli import COMMANDS, main


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_json_and_an_example(name):
    named = main.get_command(None, name)
    assert f"semcached {name}" in named.help
    for command in getattr(named, "commands", {name: named}).values():
        assert "--json" in [option for parameter in command.params for option in parameter.opts]


def test_commands_use_the_daemon_or_else_the_store_and_say_which(daemon):
    daemon.start("semantic = false").client.store("Is it free?", "Yes.\x1b[2J")
    del daemon.env["SEMCACHED_SOCKET"]  # the data directory leads to it
    through_daemon = daemon.cli("ask", "is it free")
    assert str(daemon.socket) in through_daemon.stderr
    assert "Yes.\\x1b[2J" in through_daemon.stdout
    assert daemon.client.stats().lookups == 0
    daemon.stop()
    alone = daemon.cli("ask", "--json", "is it free")
    assert str(daemon.data_dir) in alone.stderr
    assert json.loads(alone.stdout)["answer"] == "Yes.\x1b[2J"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252"])
def test_ask_finds_what_was_warmed_with_the_same_system_file(shared, folder, profile, encoding):
    (folder / "faqs.txt").write_text("Q: Is it free?\nA: Yes.\n")
    (folder / "system.txt").write_text("Você é um atendente.\r\nSeja breve.\r\n", encoding)
    binding = ["--profile", profile, "--model", "m", "--system-file", folder / "system.txt"]
    shared.cli("warm", folder / "faqs.txt", *binding)
    assert shared.cli("ask", "Is it free?", *binding).stdout.startswith("Exact hit")
    assert shared.cli("ask", "Is it free?", *binding[:4]).stdout.startswith("Miss")


def test_flushing_everything_asks_first(daemon):
    client = daemon.start("semantic = false").client
    client.store("Is it free?", "Yes.")
    for arguments, options in [((), {}), (("--yes",), {}), (("--all",), {}), (("--all",), {"input": "n\n"})]:
        assert daemon.cli("flush", *arguments, check=False, **options).returncode
    assert client.stats().entries == 1
    assert json.loads(daemon.cli("flush", "--all", "--json", input="y\n").stdout.splitlines()[-1]) == {"removed": 1}


@pytest.mark.parametrize(
    "arguments", [("ask",), ("ask", "--context", "[", "x"), ("serve", "--listen", "1"), ("stats", "--config", "/none")]
)
def test_a_failure_is_one_line(daemon, arguments):
    result = daemon.cli(*arguments, check=False)
    assert result.returncode
    assert len(result.stderr.splitlines()) == 1


def test_a_socket_that_cannot_be_opened_is_never_replaced_by_another_store(daemon):
    daemon.socket.symlink_to(daemon.socket)
    result = daemon.cli("flush", "--profile", "shop", check=False)
    assert "cannot use the daemon" in result.stderr
    assert not daemon.data_dir.exists()
