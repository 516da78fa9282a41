"""What a generated jaw should look like."""

from dataclasses import dataclass

from toothops import fdi

_MAX_ABNORMAL = 6


@dataclass(frozen=True)
class JawConfig:
    """The defaults give a regular jaw of 14 teeth. The seed decides where abnormalities fall."""

    third_molars: bool = False
    missing: tuple[int, ...] = ()
    """FDI numbers to leave out, keeping their space. Numbers of the other jaw have no effect."""
    gaps: int = 0
    """How many front contacts open into a diastema."""
    defects: int = 0
    """How many crowns have a piece broken out."""
    displaced: int = 0
    """How many teeth erupt turned and out of line."""
    spacing: float = 0.45
    """The approximate edge length in millimetres."""

    def __post_init__(self) -> None:
        if strays := set(self.missing) - set(fdi.PERMANENT):
            raise ValueError(f"missing must hold FDI numbers of permanent teeth, got {sorted(strays)}")
        for name, count in (("gaps", self.gaps), ("defects", self.defects), ("displaced", self.displaced)):
            if not 0 <= count <= _MAX_ABNORMAL:
                raise ValueError(f"{name} must be between 0 and {_MAX_ABNORMAL}, got {count}")
        if not 0.2 <= self.spacing <= 1.5:
            raise ValueError(f"spacing must be between 0.2 and 1.5 mm, got {self.spacing}")
