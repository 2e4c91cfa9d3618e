"""The `shoal` command. Its modules import the library only once a subcommand runs, so that help is quick."""


def main() -> None:
    from shoal.cli.process import run

    run()
