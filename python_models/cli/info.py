"""`toothops info`."""

from python_models.cli.terminal import terminal


def info() -> None:
    """Show what a bug report needs: the build, the machine and the shipped model."""
    import toothops
    from python_models.pipeline.model import SHIPPED, load_model
    from toothops.info import system_info

    with terminal() as reporter:
        for name, value in (toothops.build_info() | system_info()).items():
            text = (", ".join(value) or "none") if isinstance(value, list) else value
            reporter.note(f"{name.replace('_', ' '):<21}{text}")
        model = load_model(device="cpu")
        reporter.note(f"{'shipped model':<21}{model.config.preset}, weights {model.digest()[:12]}, in {SHIPPED}")
