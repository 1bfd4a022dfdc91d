from semcached.cli import main

main(prog_name="semcached")
