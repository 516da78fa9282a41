"""The `toothops` command. Each command imports torch only when it runs, so `--help` answers at once."""

import typer

from python_models.cli.adapt import adapt
from python_models.cli.demo import demo
from python_models.cli.evaluate import evaluate
from python_models.cli.info import info
from python_models.cli.process import command_process
from python_models.cli.profile import profile
from python_models.cli.segment import segment
from python_models.cli.train import train_darch, train_semantic

app = typer.Typer(
    help="Tooth segmentation of intraoral scans. For research; not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
train = typer.Typer(help="Train a network on labelled scans.", no_args_is_help=True, rich_markup_mode=None)
train.command("semantic")(train_semantic)
train.command("darch")(train_darch)
app.add_typer(train, name="train")
for command in (demo, segment, adapt, evaluate, profile, info):
    app.command()(command)


def main() -> None:
    with command_process():
        app(prog_name="toothops")
