"""`toothops info`."""

from python_models.cli.terminal import terminal


def info() -> None:
    """Show the build, the devices and the shipped model."""
    import torch

    import toothops
    from python_models.pipeline.model import SHIPPED, load_model

    with terminal() as reporter:
        gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
        for name, value in (toothops.build_info() | {"cpu_threads": torch.get_num_threads(), "gpus": gpus}).items():
            text = (", ".join(value) or "none") if isinstance(value, list) else value
            reporter.note(f"{name.replace('_', ' '):<21}{text}")
        model = load_model(device="cpu")
        parameters = sum(parameter.numel() for parameter in model.network.parameters())
        reporter.note(f"{'shipped model':<21}{model.config.preset}, {parameters:,} parameters, in {SHIPPED}")
